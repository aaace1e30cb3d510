/* AArch64. */
#include "libop/arch/aarch64_effect.h"
#include "libop/arch/encoding.h"

#define RELOCATION_IRELATIVE 1032 /* R_AARCH64_IRELATIVE, which musl's <elf.h> lacks */

static void branch_to(struct op_instruction *out, enum op_flow flow, uint32_t words, unsigned bits)
{
	op_set_direct(out, flow, out->vaddr + op_signed(words, bits) * 4);
}

static void classify(struct op_cursor *code, struct op_instruction *out)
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
	} else if ((word & 0xfe000000) == 0xd6000000) { /* BR, BLR; RET, ERET; also signed */
		const uint32_t kind = op_bits(word, 21, 3);
		out->flow = kind == 0 ? OP_FLOW_JUMP : kind == 1 ? OP_FLOW_CALL : OP_FLOW_RETURN;
	} else if (word == 0xd503201f) {
		out->flow = OP_FLOW_NOP;
	} else if ((word & 0xffe0001f) == 0xd4200000 || word >> 16 == 0) { /* BRK, UDF */
		out->flow = OP_FLOW_TRAP;
	}
}

static bool read_plt_entry(struct op_cursor *code, uint64_t vaddr, uint64_t got_vaddr,
			   uint64_t *slot_vaddr)
{
	(void)got_vaddr;
	if (op_skip_bytes(code, "\x5f\x24\x03\xd5")) /* bti c */
		vaddr += 4;
	const uint32_t adrp = op_cursor_u32(code);
	const uint32_t load = op_cursor_u32(code);
	*slot_vaddr = op_aarch64_adrp_page(adrp, vaddr) + (uint64_t)op_bits(load, 10, 12) * 8;
	/* adrp x16, page; ldr x17, [x16, #offset] */
	return (adrp & 0x9f00001f) == 0x90000010 && (load & 0xffc003ff) == 0xf9400211;
}

/* The return from a signal is "mov x8, #139; svc 0". In the vDSO it follows a nop for the sake of
 * unwinders, and the registers lie in the kernel's rt_sigframe. */
static bool is_signal_return(const struct op_frame_code *code, uint64_t vaddr, struct op_rule *rule)
{
	enum {
		REGISTERS_AT = 312
	};
	struct op_cursor words = code->bytes_at(code, vaddr - 4);
	uint32_t before = op_cursor_u32(&words);
	for (int i = 0; i < 3; i++) {
		const uint32_t word = op_cursor_u32(&words);
		if (before == 0xd2801168 && word == 0xd4000001) {
			*rule = (struct op_rule){ .kind = OP_RULE_SIGNAL,
						  .base = OP_USER_SP,
						  .fp_at = REGISTERS_AT + 29 * 8,
						  .lr_at = REGISTERS_AT + 30 * 8,
						  .cfa_offset = REGISTERS_AT + 31 * 8,
						  .return_at = REGISTERS_AT + 32 * 8,
						  .fp2_at = OP_RULE_KEPT };
			return true;
		}
		before = word;
	}
	return false;
}

/* The vDSO has no tables for that, or misleading ones. */
static bool preempt_tables(struct op_frame_code *code, uint64_t vaddr, struct op_rule *rule)
{
	return code->is_vdso && is_signal_return(code, vaddr, rule);
}

/* musl has its own return from a signal. Its clone() starts a thread with a call that is followed
 * by "mov x8, #93; svc 0". */
static void amend_rule(struct op_frame_code *code, uint64_t vaddr, struct op_rule *rule,
		       uint64_t *end_vaddr)
{
	const struct op_cursor words = code->bytes_at(code, vaddr);
	const uint32_t first = op_code_word(&words, 0);
	if (first >> 10 == 0x358fc0 && op_code_word(&words, 4) == 0xd2800ba8)
		*rule = (struct op_rule){ .kind = OP_RULE_OUTERMOST };
	else if (first == 0xd2801168 && is_signal_return(code, vaddr, rule))
		*end_vaddr = vaddr + 8;
}

static void mark_returns(struct op_cursor code, struct op_return_marks marks)
{
	for (size_t at = 0; at < code.left; at += 4) {
		const uint32_t word = op_code_word(&code, at);
		if (word >> 26 == 0x25 || (word & 0xfeff0000) == 0xd63f0000) /* BL, BLR */
			op_mark_return(marks, at + 4);
	}
}

const struct op_arch op_arch_aarch64 = {
	.name = "AArch64",
	.machines = { "aarch64*", "arm64", "armv8*" /* under a 32-bit personality */ },
	.elf_machine = EM_AARCH64,
	.word_bytes = 8,
	/* A 32-bit thread's pc, sp and lr come under the 64-bit numbers, as well as their own. */
	.threads = { { &op_arch_arm, { 32, 31, 11, 7, 30 } },
		     { &op_arch_aarch64, { 32, 31, 29, OP_NO_REGISTER, 30 } } },
	.all_perf_registers = UINT64_C(0x1ffffffff),
	.mapping_symbols = OP_MAPPING_SYMBOLS_DOTTED,
	.gap_byte = 0xd4,
	.bolt_rewrites = true,
	.plt = { 4, 24, RELOCATION_IRELATIVE, read_plt_entry },
	.bfd_machine = "aarch64",
	.bfd_formats = { "littleaarch64", "bigaarch64" },
	.instruction_alignment = 4,
	.code_is_little_endian = true,
	.classify = classify,
	.frames = { .dwarf = { OP_NO_REGISTER, 31, 29, OP_NO_REGISTER, OP_NO_REGISTER },
		    .general = { 31, 0x3ff80000 },
		    .least_address_bits = 36,
		    .record = { .exists = true, .floats = true },
		    .effects = &op_aarch64_effects,
		    .preempt_tables = preempt_tables,
		    .amend_rule = amend_rule,
		    .mark_returns = mark_returns },
};
