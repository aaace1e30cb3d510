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
static unsigned system_call_at(struct op_cursor code, size_t at)
{
	op_cursor_take(&code, at);
	const uint32_t first = op_cursor_u32(&code);
	const uint32_t second = op_cursor_u32(&code);
	if ((first & 0xff00ffff) == 0x0700f04f && (second & 0xffff) == 0xdf00)
		return op_bits(first, 16, 8);
	if (first >> 8 == 0xdf0027 || (first >> 8 == 0xe3a070 && second == 0xef000000))
		return first & 0xff;
	return 0;
}

static struct op_rule signal_rule(int16_t registers_at)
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
		const unsigned number = system_call_at(bytes, ahead);
		if (number == CALL_EXIT &&
		    (!ahead || op_arm_follows_call(&bytes, ahead + 1) ||
		     op_arm_follows_call(&bytes, ahead) || rule->kind == OP_RULE_NONE))
			*rule = (struct op_rule){ .kind = OP_RULE_OUTERMOST };
		if ((number == CALL_SIGRETURN || number == CALL_RT_SIGRETURN) && !ahead) {
			*rule = signal_rule(number == CALL_SIGRETURN
						    ? REGISTERS_AT
						    : SIGINFO_BYTES + REGISTERS_AT);
			*end_vaddr = vaddr + 6;
		}
	}
}

/* Thumb's return addresses are odd. */
bool op_arm_follows_call(const struct op_cursor *code, size_t at)
{
	if (at % 4 == 2 || at < 3)
		return false;
	const size_t end = at & ~(size_t)1;
	const uint32_t last = op_code_half(code, end - 2);
	const uint32_t before = op_code_half(code, end - 4);
	if (at % 2) /* BLX through a register; BL or BLX to a label */
		return (last & 0xff87) == 0x4780 || (before >> 11 == 0x1e && last >> 14 == 3);
	const uint32_t word = last << 16 | before;
	return op_bits(word, 24, 4) == 0xb || word >> 24 == 0xfa ||
	       (word & 0x0ffffff0) == 0x012fff30 ||
	       op_code_word(code, end - 8) == 0xe1a0e00f; /* mov lr, pc, before a jump */
}
