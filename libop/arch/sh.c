/* SuperH. Its branches have delay slots, and its constants lie among the code. */
#include "libop/arch/encoding.h"

static void branch_to(struct op_instruction *out, enum op_flow flow, uint32_t half, unsigned bits)
{
	const uint64_t offset = op_signed(op_bits(half, 0, bits), bits) * 2;
	op_set_direct(out, flow, (uint32_t)(out->vaddr + 4 + offset));
}

static void note_literal(struct op_instruction *out, uint32_t half, uint8_t bytes)
{
	out->target =
		(out->vaddr & ~(uint64_t)(bytes - 1)) + 4 + (uint64_t)op_bits(half, 0, 8) * bytes;
	out->literal_bytes = bytes;
}

static void classify(struct op_cursor *code, struct op_instruction *out)
{
	const uint32_t half = op_cursor_u16(code);
	const uint32_t without_register = half & 0xf0ff;
	if ((half & 0xf900) == 0x8900) { /* BT, BF; BT/S, BF/S */
		branch_to(out, OP_FLOW_JUMP, half, 8);
		out->conditional = true;
		out->delayed = op_bits(half, 10, 1);
		return;
	}
	if (half >> 13 == 5) /* BRA, BSR */
		branch_to(out, op_bits(half, 12, 1) ? OP_FLOW_CALL : OP_FLOW_JUMP, half, 12);
	else if (without_register == 0x0023 || without_register == 0x402b) /* BRAF, JMP */
		out->flow = OP_FLOW_JUMP;
	else if (without_register == 0x0003 || without_register == 0x400b) /* BSRF, JSR */
		out->flow = OP_FLOW_CALL;
	else if (half == 0x000b || half == 0x002b) /* RTS, RTE */
		out->flow = OP_FLOW_RETURN;
	else if (half == 0x0009)
		out->flow = OP_FLOW_NOP;
	else if (half >> 12 == 0x9) /* MOV.W */
		note_literal(out, half, 2);
	else if (half >> 12 == 0xd || half >> 8 == 0xc7) /* MOV.L, MOVA */
		note_literal(out, half, 4);
	out->delayed = op_instruction_branches(out);
}

const struct op_arch op_arch_sh = {
	.name = "SuperH",
	.machines = { "sh*" },
	.elf_machine = EM_SH,
	.word_bytes = 4,
	.lacks_user_stacks = true,
	.bfd_machine = "sh4a",
	.bfd_formats = { "sh-linux", "shbig-linux" },
	.instruction_alignment = 2,
	.classify = classify,
};
