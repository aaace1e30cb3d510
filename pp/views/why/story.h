/* Puts a stall into sentences: who waited where, who ended that, and what they did meanwhile, along
 * the chain to a thread that ran or to an interrupt. It says "may" for what it only infers. */
#pragma once

#include "pp/views/why/stalls.h"

/* Set `stalls` and `out`, and the rest to zero. */
struct op_story {
	struct op_stalls *stalls;
	struct op_buffer *out;
	OP_VEC(const struct op_action *) told; /* the long waits that have been described */
};

void op_story_release(struct op_story *story);

bool op_story_has_told(const struct op_story *story, const struct op_action *wait);
OP_MUST_CHECK struct op_error *op_story_tell(struct op_story *story, unsigned number,
					     const struct op_stall *stall);

/* What follows "waited 20 ms": "for a lock". */
const char *op_story_purpose(const struct op_wait_place *place);

/* Appends text, escaped, as lines that fit a terminal. The first starts with `lead`, and the rest
 * with as many spaces. */
void op_story_paragraph(struct op_buffer *out, const char *lead, const struct op_buffer *text);
