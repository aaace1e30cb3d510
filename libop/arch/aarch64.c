#include "libop/arch/encoding.h"

static void branch_to(struct op_instruction *out, enum op_flow flow, uint32_t words, unsigned bits)
{
	op_set_direct(out, flow, out->vaddr + op_signed(words, bits) * 4);
}

/* BR, BLR, RET and ERET, each with its authenticating forms. */
static enum op_flow register_branch(uint32_t word)
{
	switch (op_bits(word, 21, 3)) {
	case 0:
		return OP_FLOW_JUMP;
	case 1:
		return OP_FLOW_CALL;
	default:
		return OP_FLOW_RETURN;
	}
}

void op_aarch64_classify(struct op_cursor *code, struct op_instruction *out)
{
	const uint32_t word = op_cursor_u32(code);
	if ((word & 0x7c000000) == 0x14000000) { /* B, BL */
		branch_to(out, word >> 31 ? OP_FLOW_CALL : OP_FLOW_JUMP, op_bits(word, 0, 26), 26);
	} else if (word >> 24 == 0x54) { /* B.cond, where 14 and 15 mean always */
		branch_to(out, OP_FLOW_JUMP, op_bits(word, 5, 19), 19);
		out->conditional = op_bits(word, 0, 4) < 14;
	} else if ((word & 0x7c000000) == 0x34000000) { /* CBZ, CBNZ; TBZ, TBNZ */
		const unsigned bits = op_bits(word, 25, 1) ? 14 : 19;
		branch_to(out, OP_FLOW_JUMP, op_bits(word, 5, bits), bits);
		out->conditional = true;
	} else if ((word & 0xfe000000) == 0xd6000000) {
		out->flow = (uint8_t)register_branch(word);
	} else if (word == 0xd503201f) {
		out->flow = OP_FLOW_NOP;
	} else if ((word & 0xffe0001f) == 0xd4200000 || word >> 16 == 0) { /* BRK, UDF */
		out->flow = OP_FLOW_TRAP;
	}
}
