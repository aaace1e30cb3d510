/* 32-bit Arm and Thumb, where any instruction that writes the program counter is a branch. */
#include "libop/arch/arm_effect.h"
#include "libop/arch/arm_frame.h"
#include "libop/arch/encoding.h"

enum {
	SP = 13,
	LR = 14,
	PC = 15,
	ALWAYS = 14
};

static void branch_to(struct op_instruction *out, enum op_flow flow, uint64_t offset)
{
	op_set_direct(out, flow, (uint32_t)(out->vaddr + (out->thumb ? 4 : 8) + offset));
}

static uint8_t return_if(bool returns)
{
	return returns ? OP_FLOW_RETURN : OP_FLOW_JUMP;
}

/* Opcodes 8 to 11 compare, or stand for other instructions; so do bits 7 and 4 together. */
static bool computes_pc(uint32_t word)
{
	return op_bits(word, 26, 2) == 0 && op_bits(word, 12, 4) == PC &&
	       op_bits(word, 23, 2) != 2 && (word & 0x02000090) != 0x90;
}

/* Bits 25 and 4 together mark the media instructions. */
static bool loads_pc(uint32_t word)
{
	return (word & 0x0c50f000) == 0x0410f000 && (word & 0x02000010) != 0x02000010;
}

static void classify_arm(struct op_cursor *code, struct op_instruction *out)
{
	const uint32_t word = op_cursor_u32(code);
	const uint32_t condition = word >> 28;
	const uint64_t offset = op_signed(op_bits(word, 0, 24), 24) * 4;
	const uint64_t link = op_bits(word, 24, 1);
	if (condition > ALWAYS) {
		if (op_bits(word, 25, 3) == 5) /* BLX */
			branch_to(out, OP_FLOW_CALL, offset + 2 * link);
		return;
	}
	if (op_bits(word, 25, 3) == 5)
		branch_to(out, link ? OP_FLOW_CALL : OP_FLOW_JUMP, offset);
	else if ((word & 0x0ffffff0) == 0x012fff30) /* BLX */
		out->flow = OP_FLOW_CALL;
	else if ((word & 0x0ffffff0) == 0x012fff10) /* BX */
		out->flow = return_if(op_bits(word, 0, 4) == LR);
	else if ((word & 0x0e108000) == 0x08108000) /* LDM */
		out->flow = OP_FLOW_RETURN;
	else if (loads_pc(word))
		out->flow = return_if(op_bits(word, 16, 4) == SP);
	else if (word == 0xe320f000 || word == 0xe1a00000)
		out->flow = OP_FLOW_NOP;
	else if (computes_pc(word))
		out->flow = return_if((word & 0x0fefffff) == 0x01a0f00e); /* MOV PC, LR */
	else if ((word & 0xfff000f0) == 0xe7f000f0)                       /* UDF */
		out->flow = OP_FLOW_TRAP;
	out->conditional = condition != ALWAYS && op_instruction_branches(out);
}

static void classify_narrow(uint32_t half, struct op_instruction *out)
{
	if (half >> 8 == 0xde) { /* UDF */
		out->flow = OP_FLOW_TRAP;
	} else if (half >> 12 == 0xd && half >> 8 != 0xdf) {
		branch_to(out, OP_FLOW_JUMP, op_signed(op_bits(half, 0, 8), 8) * 2);
		out->conditional = true;
	} else if (half >> 11 == 0x1c) {
		branch_to(out, OP_FLOW_JUMP, op_signed(op_bits(half, 0, 11), 11) * 2);
	} else if ((half & 0xf500) == 0xb100) { /* CBZ, CBNZ */
		branch_to(out, OP_FLOW_JUMP, op_bits(half, 9, 1) << 6 | op_bits(half, 3, 5) << 1);
		out->conditional = true;
	} else if ((half & 0xff80) == 0x4780) { /* BLX */
		out->flow = OP_FLOW_CALL;
	} else if ((half & 0xff80) == 0x4700 || (half & 0xfd87) == 0x4487) { /* BX; ADD, MOV PC */
		out->flow = return_if(op_bits(half, 3, 4) == LR);
	} else if (half >> 8 == 0xbd) { /* POP */
		out->flow = OP_FLOW_RETURN;
	} else if (half == 0xbf00 || half == 0x46c0) {
		out->flow = OP_FLOW_NOP;
	}
}

static void classify_wide_branch(uint32_t first, uint32_t second, struct op_instruction *out)
{
	const uint32_t sign = op_bits(first, 10, 1);
	const uint32_t j1 = op_bits(second, 13, 1);
	const uint32_t j2 = op_bits(second, 11, 1);
	const uint32_t low = op_bits(second, 0, 11) << 1;
	const bool link = op_bits(second, 14, 1);
	const bool stays_thumb = op_bits(second, 12, 1);
	if (link && !stays_thumb && second & 1) /* undefined, or a hint of the M profile */
		return;
	if (link || stays_thumb) {
		const uint32_t high = sign << 2 | (j1 ^ sign ^ 1) << 1 | (j2 ^ sign ^ 1);
		branch_to(out, link ? OP_FLOW_CALL : OP_FLOW_JUMP,
			  op_signed(high << 22 | op_bits(first, 0, 10) << 12 | low, 25));
		if (!stays_thumb)
			out->target &= ~UINT64_C(3);
	} else if (op_bits(first, 6, 4) < ALWAYS) {
		const uint32_t high = sign << 2 | j2 << 1 | j1;
		branch_to(out, OP_FLOW_JUMP,
			  op_signed(high << 18 | op_bits(first, 0, 6) << 12 | low, 21));
		out->conditional = true;
	} else if (first == 0xf3af && second == 0x8000) {
		out->flow = OP_FLOW_NOP;
	} else if (first == 0xf3de) { /* SUBS PC, LR */
		out->flow = OP_FLOW_RETURN;
	} else if (first >> 4 == 0xf7f && j1) { /* UDF */
		out->flow = OP_FLOW_TRAP;
	}
}

static void classify_wide(uint32_t first, uint32_t second, struct op_instruction *out)
{
	const bool loads_many = (first & 0xffd0) == 0xe890 || (first & 0xffd0) == 0xe910;
	if (first >> 11 == 0x1e && second >> 15)
		classify_wide_branch(first, second, out);
	else if (loads_many && second >> 15)
		out->flow = OP_FLOW_RETURN;
	else if (first >> 4 == 0xe8d && (second & 0xffe0) == 0xf000) /* TBB, TBH */
		out->flow = OP_FLOW_JUMP;
	else if ((first & 0xff70) == 0xf850 && second >> 12 == PC) /* LDR */
		out->flow = return_if(op_bits(first, 0, 4) == SP);
}

static void classify_thumb(struct op_cursor *code, struct op_instruction *out)
{
	const uint32_t first = op_cursor_u16(code);
	if (op_thumb_bytes(first) == 4)
		classify_wide(first, op_cursor_u16(code), out);
	else
		classify_narrow(first, out);

	if (out->guarded) {
		out->guarded--;
		out->conditional = op_instruction_branches(out);
	} else if (first >> 8 == 0xbf && op_bits(first, 0, 4) && op_bits(first, 4, 4) != ALWAYS) {
		out->guarded = (uint8_t)(4 - __builtin_ctz(first));
	}
}

static void classify(struct op_cursor *code, struct op_instruction *out)
{
	(out->thumb ? classify_thumb : classify_arm)(code, out);
}

static bool read_plt_entry(struct op_cursor *code, uint64_t vaddr, uint64_t got_vaddr,
			   uint64_t *slot_vaddr)
{
	(void)got_vaddr;
	uint32_t slot = (uint32_t)vaddr + 8;
	if (op_skip_bytes(code, "\x78\x47")) { /* bx pc and padding, for callers in Thumb */
		op_cursor_take(code, 2);
		slot += 4;
	}
	uint32_t word = op_cursor_u32(code);
	if (word >> 12 != 0xe28fc) /* add ip, pc, #imm */
		return false;
	do {
		slot += op_arm_immediate(word);
		word = op_cursor_u32(code);
	} while (word >> 12 == 0xe28cc); /* add ip, ip, #imm */
	*slot_vaddr = slot + op_bits(word, 0, 12);
	return word >> 12 == 0xe5bcf; /* ldr pc, [ip, #imm]! */
}

const struct op_arch op_arch_arm = {
	.name = "32-bit Arm",
	.machines = { "arm*" },
	.elf_machine = EM_ARM,
	.word_bytes = 4,
	.needs_smp_to_wake = true, /* it cannot interrupt itself */
	.threads = { { &op_arch_arm, { 15, 13, 11, 7, 14 } } },
	.all_perf_registers = 0xffff,
	.has_mode_bit = true,
	.has_thumb = true,
	.mapping_symbols = OP_MAPPING_SYMBOLS_DOTTED,
	.gap_byte = 0xd4,
	.plt = { 4, 20, R_ARM_IRELATIVE, read_plt_entry },
	.bfd_machine = "arm",
	.bfd_formats = { "littlearm", "bigarm" },
	.instruction_alignment = 2,
	.little_endian_code_flag = EF_ARM_BE8, /* from ARMv6 on */
	.classify = classify,
	.frames = { .dwarf = { OP_NO_REGISTER, 13, 11, 7, OP_NO_REGISTER },
		    .general = { 15, 0xff0 },
		    .entry_bytes = 48,
		    .has_exidx = true,
		    .effects = &op_arm_effects,
		    .amend_rule = op_arm_amend_rule,
		    .mark_returns = op_arm_mark_returns },
};
