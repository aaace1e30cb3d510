/* Decodes one block of Arm code: finds where straight code ends, and in what kind of branch.
 * OpenCSD decodes instructions only in the course of decoding trace, so it is given a few
 * made-up packets: "start here, and take the first branch". */
#pragma once

#include "pp/symbols/binary.h"

enum op_arm_isa {
	OP_ARM_A64,
	OP_ARM_A32,
	OP_ARM_THUMB,
};

enum op_block_end {
	OP_END_NO_CODE, /* there is no more to read */
	OP_END_DIRECT,
	OP_END_INDIRECT,
	OP_END_EXCEPTION_RETURN,
	OP_END_BARRIER, /* has an atom, and goes on to the next instruction */
	OP_END_WAIT,    /* the same, but only some units give it an atom */
};

/* Instructions up to and including the first that may have an atom. All zeroes is none. */
struct op_block_shape {
	uint32_t size;
	uint32_t last; /* bytes before the last instruction */
	uint32_t instructions;
	int32_t jump; /* from the start to a direct branch's target */
	uint8_t end;  /* enum op_block_end */
	bool links;
	bool always; /* it is known never to fall through */
	bool to_thumb;
};

struct op_block_decoder;

/* Borrows the binary. */
OP_MUST_CHECK struct op_error *op_block_decoder_new(struct op_binary *binary,
						    struct op_block_decoder **out);
void op_block_decoder_free(struct op_block_decoder *block_decoder);
OP_DEFINE_SCOPED(op_block_decoder)

struct op_block_shape op_block_decode(struct op_block_decoder *block_decoder, uint64_t vaddr,
				      enum op_arm_isa isa);
