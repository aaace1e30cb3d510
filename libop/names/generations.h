/* Gives pieces of one process's generated code their load generations (see
 * OP_JIT_GENERATION_SHIFT), so that no two saved symbols overlap, in one flush or in any two. All
 * zeroes is empty. */
#pragma once

#include "libop/base/vec.h"
#include "libop/model/image.h"

struct op_generations {
	OP_VEC(struct op_placed_code {
		uint64_t offset; /* with its generation */
		uint64_t size;
		uint64_t name_hash;
	}) placed;          /* by offset */
	uint32_t forgotten; /* generations up to this one are closed, and not in `placed` */
};

void op_generations_release(struct op_generations *generations);

/* The generation that this code had before, or else the lowest in which its addresses are free; 0
 * if there is none. The code ends below 1 << OP_JIT_GENERATION_SHIFT. */
OP_MUST_CHECK struct op_error *op_generations_place(struct op_generations *generations,
						    uint64_t start, uint64_t size,
						    uint64_t name_hash, uint32_t *generation);
