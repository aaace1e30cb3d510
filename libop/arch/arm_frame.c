#include "libop/arch/arm_frame.h"

#include "libop/arch/encoding.h"

enum {
	CALL_EXIT = 1,
	CALL_SIGRETURN = 119,
	CALL_RT_SIGRETURN = 173,

	/* In the kernel's signal frames: r0 in a ucontext, and the siginfo that may come first. */
	REGISTERS_AT = 32,
	SIGINFO_BYTES = 128,
};

/* The number in "mov r7, #number; svc 0", if that comes next; else 0. */
static unsigned system_call_at(const struct op_cursor *code, size_t at)
{
	const uint32_t first = op_code_word(code, at);
	const uint32_t second = op_code_word(code, at + 4);
	if ((first & 0xff00ffff) == 0x0700f04f && (second & 0xffff) == 0xdf00)
		return op_bits(first, 16, 8);
	if (first >> 8 == 0xdf0027 || (first >> 8 == 0xe3a070 && second == 0xef000000))
		return first & 0xff;
	return 0;
}

/* Whether the first bytes are a call, in either instruction set. */
static bool is_call(struct op_cursor code, unsigned bytes)
{
	uint8_t bits = 0;
	op_arm_mark_returns(op_cursor_split(&code, bytes),
			    (struct op_return_marks){ &bits, bytes, 2 });
	return bits;
}

static struct op_rule signal_rule(int registers_at)
{
	return (struct op_rule){ .kind = OP_RULE_SIGNAL,
				 .base = OP_USER_SP,
				 .fp2_at = (int16_t)(registers_at + 7 * 4),
				 .fp_at = (int16_t)(registers_at + 11 * 4),
				 .cfa_offset = registers_at + 13 * 4,
				 .lr_at = (int16_t)(registers_at + 14 * 4),
				 .return_at = (int16_t)(registers_at + 15 * 4) };
}

/* Two pieces of a C library run on a stack that their code does not explain. A new thread calls its
 * function from clone(), and exits when that returns; and a signal handler returns to a call of
 * sigreturn. */
void op_arm_amend_rule(struct op_frame_code *code, uint64_t vaddr, struct op_rule *rule,
		       uint64_t *end_vaddr)
{
	const struct op_cursor bytes = code->bytes_at(code, vaddr);
	for (unsigned ahead = 0; ahead <= 4; ahead += 2) {
		const unsigned number = system_call_at(&bytes, ahead);
		if (number == CALL_EXIT &&
		    (!ahead || rule->kind == OP_RULE_NONE || is_call(bytes, ahead)))
			*rule = (struct op_rule){ .kind = OP_RULE_OUTERMOST };
		if ((number == CALL_SIGRETURN || number == CALL_RT_SIGRETURN) && !ahead) {
			*rule = signal_rule(REGISTERS_AT +
					    (number == CALL_SIGRETURN ? 0 : SIGINFO_BYTES));
			*end_vaddr = vaddr + 6;
		}
	}
}

/* Nothing says which bytes are Arm, Thumb or data, so each place is tried as both. Thumb's return
 * addresses are odd. */
void op_arm_mark_returns(struct op_cursor code, struct op_return_marks marks)
{
	uint32_t word = 0; /* that ends at `end` */
	for (size_t end = 2; end <= code.left; end += 2) {
		word = word >> 16 | (uint32_t)(code.at[end - 2] | code.at[end - 1] << 8) << 16;
		if ((word & 0xff870000) == 0x47800000 || (word & 0xc000f800) == 0xc000f000)
			op_mark_return(marks, end + 1); /* BLX to a register; BL, BLX to a label */
		if (end % 4)
			continue;
		if (op_bits(word, 24, 4) == 0xb || word >> 24 == 0xfa ||
		    (word & 0x0ffffff0) == 0x012fff30)
			op_mark_return(marks, end);
		else if (word == 0xe1a0e00f) /* mov lr, pc, before a jump */
			op_mark_return(marks, end + 4);
	}
}
