/* A few lines among a tool's messages that are reworded as more becomes known, so that thousands of
 * like complaints can end as one summary. */
#pragma once

#include "libop/base/text.h"

/* A notice names this many things, and counts the rest. */
#define OP_NOTICE_MOST_NAMED 3

/* All zeroes is an empty one. */
struct op_notice {
	struct op_strings waiting; /* its lines that are among the messages */
	struct op_strings printed; /* those that the tool has taken from there */
};

void op_notice_release(struct op_notice *notice);

/* Replaces the notice's lines among the messages. A line is never printed twice. */
OP_MUST_CHECK struct op_error *op_notice_set(struct op_notice *notice,
					     const struct op_strings *lines,
					     struct op_strings *messages);
