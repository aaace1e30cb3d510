/* The x86-64 instructions that set the floating-point mode or the thread pointer, as they can be
 * found in a file without knowing where instructions start. */
#include "daemon/source/bursts/isa/x86.h"

enum {
	FLDCW = 5, /* in the register field of D9's ModRM byte */
	FNSTCW = 7,
	CAST_BYTES = 20,
};

/* LDMXCSR is 0F AE /2 with a memory operand, and VLDMXCSR has a VEX prefix in place of the 0F. */
static bool is_ldmxcsr(const uint8_t *at)
{
	return (at[1] & 0x38) == 0x10 && at[1] < 0xc0 &&
	       (at[-1] == 0x0f || ((at[-1] & 0x7f) == 0x78 && (at[-2] == 0xc5 || at[-3] == 0xc4)));
}

static bool is_x87_access(const uint8_t *at, uint8_t opcode, unsigned operation)
{
	return at[0] == opcode && at[1] < 0xc0 && (at[1] >> 3 & 7U) == operation;
}

/* FISTP or FRNDINT. A compiler sets the control word just before one, and restores it just after.
 */
static bool is_near_cast(const uint8_t *fldcw)
{
	for (const uint8_t *at = fldcw - CAST_BYTES; at < fldcw + CAST_BYTES; at++)
		if (is_x87_access(at, 0xdb, 3) || is_x87_access(at, 0xdf, 3) ||
		    is_x87_access(at, 0xdf, 7) || (at[0] == 0xd9 && at[1] == 0xfc))
			return true;
	return false;
}

/* Its two bytes are in any large file by chance. So it must load from the stack pointer, or follow
 * an FNSTCW with the same kind of address. */
static bool is_fldcw(const uint8_t *at)
{
	if (!is_x87_access(at, 0xd9, FLDCW))
		return false;
	bool real = (at[1] & 7) == 4 && at[2] == 0x24;
	for (const uint8_t *before = at - OP_PATTERN_MARGIN; before < at; before++)
		real |= is_x87_access(before, 0xd9, FNSTCW) && !((before[1] ^ at[1]) & 0xc7);
	return real && !is_near_cast(at);
}

static bool is_wrfsbase(const uint8_t *at)
{
	return at[-3] == 0xf3 && (at[-2] & 0xfe) == 0x48 && at[-1] == 0x0f &&
	       (at[1] & 0xf8) == 0xd0;
}

/* The numbers of arch_prctl and ARCH_SET_FS, each moved to a 32-bit register. */
static bool is_arch_set_fs(const uint8_t *at)
{
	const uint8_t *near = at - OP_PATTERN_MARGIN / 2;
	return (at[-1] == 0xb8 || at[-1] == 0xbf) && !memcmp(at, "\x9e\0\0\0", 4) &&
	       (memmem(near, OP_PATTERN_MARGIN, "\xbf\x02\x10\0\0", 5) ||
		memmem(near, OP_PATTERN_MARGIN, "\xbe\x02\x10\0\0", 5));
}

const struct op_code_pattern op_x86_sets_fp_mode[] = { { 0xae, is_ldmxcsr },
						       { 0xd9, is_fldcw },
						       { 0 } };
const struct op_code_pattern op_x86_sets_thread_pointer[] = { { 0xae, is_wrfsbase },
							      { 0x9e, is_arch_set_fs },
							      { 0 } };
