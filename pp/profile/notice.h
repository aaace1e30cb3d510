/* A host tool collects its warnings in a list of lines, and prints them on standard error before or
 * after its output. This module adds to such a list.
 *
 * A notice is a group of lines in the list that can be replaced as more becomes known, so that
 * thousands of similar warnings can end as a few examples and a count. */
#pragma once

#include "libop/base/text.h"

/* Adds a line, unless the list has it already. */
OP_MUST_CHECK OP_PRINTF(2) struct op_error *op_add_line_once(struct op_strings *lines,
							     const char *format, ...);

#define OP_NOTICE_MOST_NAMED 4

/* How many of so many things a notice names. It counts the rest, which are never just one, because
 * naming that one would take no more room. */
static inline size_t op_notice_named(size_t count)
{
	return count <= OP_NOTICE_MOST_NAMED ? count : OP_NOTICE_MOST_NAMED - 1;
}

/* All zeroes is an empty one. */
struct op_notice {
	struct op_strings waiting; /* its lines that are among the messages */
	struct op_strings printed; /* those that the tool has already printed */
};

void op_notice_release(struct op_notice *notice);

/* Replaces the notice's lines among the messages with the first op_notice_named(count) of `lines`,
 * and the summary if that leaves any out. A line is never printed twice. */
OP_MUST_CHECK struct op_error *op_notice_set(struct op_notice *notice, char *const *lines,
					     size_t count, const char *summary,
					     struct op_strings *messages);
