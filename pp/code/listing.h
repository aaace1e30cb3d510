/* The instructions of a range of a binary, usually one function, in order and without gaps.
 *
 *	OP_LOCAL(op_listing) listing = { 0 };
 *	OP_TRY(op_listing_decode(decoder, op_binary_code_view(binary), vaddr, size, &listing));
 *	OP_VEC_EACH(instruction, &listing.instructions)
 *		op_decoder_print(decoder, &listing.code, instruction, &listing.view, &text);
 */
#pragma once

#include "libop/base/vec.h"
#include "pp/code/decoder.h"

/* All zeroes is an empty one. The code is on loan from the binary. */
struct op_listing {
	const struct op_arch *arch;
	struct op_code_view view;
	struct op_code_bytes code;
	OP_VEC(struct op_instruction) instructions;
};

void op_listing_release(struct op_listing *listing);

/* Replaces the listing. It is empty if the view does not have the bytes. Literal pools come out
 * as OP_FLOW_DATA: on Arm by the mapping symbols, and on SH by the loads that read them. */
OP_MUST_CHECK struct op_error *op_listing_decode(struct op_decoder *decoder,
						 struct op_code_view view, uint64_t vaddr,
						 uint64_t size, struct op_listing *listing);

/* The instruction that holds the address; and the one that starts there. NULL if there is none. */
const struct op_instruction *op_listing_holding(const struct op_listing *listing, uint64_t vaddr);
const struct op_instruction *op_listing_at(const struct op_listing *listing, uint64_t vaddr);

static inline uint32_t op_listing_position(const struct op_listing *listing,
					   const struct op_instruction *instruction)
{
	return (uint32_t)(instruction - listing->instructions.items);
}
