/* Chooses where each named piece of one process's generated code lies in that process's image. A
 * runtime reuses addresses, but no two saved symbols may overlap, in one flush or in any two. So
 * the image holds several copies of the address space, called generations, and a piece goes to
 * its own address in the first one that has room. Generation 0 is for code with no name.
 *
 * The caller keeps one of these for as long as the image gets samples. All zeroes is empty. */
#pragma once

#include <stdint.h>

#include "libop/base/vec.h"

/* Generated code at higher addresses counts as unknown. */
#define OP_JIT_ADDRESS_BITS 52

/* The offset in the image of a generation's address 0. */
static inline uint64_t op_generation_start(uint32_t generation)
{
	return (uint64_t)generation << OP_JIT_ADDRESS_BITS;
}

struct op_generations {
	OP_VEC(struct op_placed_code {
		uint64_t offset; /* in the image */
		uint64_t size;
		uint64_t name_hash;
	}) placed;          /* by offset */
	uint32_t forgotten; /* generations up to this one are closed, and not in `placed` */
};

void op_generations_release(struct op_generations *generations);

/* The generation that this code had before, or else the lowest in which its addresses are free; 0
 * if there is none. The code ends below 1 << OP_JIT_ADDRESS_BITS. */
OP_MUST_CHECK struct op_error *op_generations_place(struct op_generations *generations,
						    uint64_t start, uint64_t size,
						    uint64_t name_hash, uint32_t *generation);
