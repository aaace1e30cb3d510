/* Where the jump of a switch statement can go, read from its table. That is done only where the
 * architecture can recognise the range check before it, which is on x86-64. On Arm the tables lie
 * among the code, where graph.h finds the cases without them. */
#pragma once

#include "pp/code/listing.h"

/* Instructions, by their positions in a listing. */
struct op_cases {
	uint32_t *items;
	size_t count;
	size_t capacity;
};

static inline void op_cases_release(struct op_cases *cases)
{
	op_vec_release(cases);
}

/* Replaces the cases with those of an indirect jump, sorted and each once. There are none unless a
 * range check gives the table's length, and every entry leads to an instruction of the listing. */
OP_MUST_CHECK struct op_error *op_switch_cases(const struct op_listing *listing, uint32_t jump,
					       struct op_cases *cases);
