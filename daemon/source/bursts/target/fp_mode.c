#include "daemon/source/bursts/target/fp_mode.h"

enum {
	FLDCW = 5, /* in the register field of D9's ModRM byte */
	FNSTCW = 7,
	CAST_BYTES = 20,
};

void op_fp_modes_release(struct op_fp_modes *modes)
{
	op_code_scan_release(&modes->scan);
}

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
	for (const uint8_t *before = at - OP_CODE_SCAN_MARGIN; before < at; before++)
		real |= is_x87_access(before, 0xd9, FNSTCW) && !((before[1] ^ at[1]) & 0xc7);
	return real && !is_near_cast(at);
}

/* MSR FPCR, Xt */
static bool is_msr_fpcr(const uint8_t *at)
{
	return at[-1] == 0x44 && at[1] == 0xd5 && at[-2] < 0x20;
}

/* VMSR FPSCR, Rt is the halfwords EEE1 and tA10, in either order. */
static bool is_vmsr_fpscr(const uint8_t *at)
{
	return at[1] == 0xee &&
	       ((at[-2] == 0x10 && (at[-1] & 15) == 10) || (at[2] == 0x10 && (at[3] & 15) == 10));
}

/* Bytes that only look like it count too. */
static bool has_instruction(const uint8_t *piece, size_t size, enum op_set_id isa)
{
	static const struct {
		enum op_set_id isa;
		uint8_t anchor;
		bool (*matches)(const uint8_t *anchor);
	} patterns[] = { { OP_SET_X86_64, 0xae, is_ldmxcsr },
			 { OP_SET_X86_64, 0xd9, is_fldcw },
			 { OP_SET_AARCH64, 0x1b, is_msr_fpcr },
			 { OP_SET_ARM, 0xe1, is_vmsr_fpscr } };
	const uint8_t *end = piece + size;
	for (size_t i = 0; i < OP_COUNT_OF(patterns); i++)
		for (const uint8_t *at = piece;
		     patterns[i].isa == isa &&
		     (at = memchr(at, patterns[i].anchor, (size_t)(end - at)));
		     at++)
			if (patterns[i].matches(at))
				return true;
	return false;
}

/* With libffi, a script can call any function. A library that has been closed cannot be searched.
 */
static unsigned count_changes(const uint8_t *piece, size_t size, const struct op_region *region,
			      enum op_set_id isa)
{
	static const char *const names[] = { "fesetround",  "fesetenv", "fesetmode",
					     "feupdateenv", "ffi_call", "dlclose" };
	for (size_t i = 0; i < OP_COUNT_OF(names); i++)
		if (op_code_scan_has_name(piece, size, names[i]))
			return 1;
	return (region->access & OP_PAGE_CODE) && has_instruction(piece, size, isa);
}

void op_fp_modes_learn(struct op_fp_modes *modes, const struct op_maps *maps, enum op_set_id isa)
{
	static const struct op_code_scan_pattern changes = { count_changes,
							     .in_all_constants = true };
	if (!maps->has_generated_code)
		op_code_scan_process(&modes->scan, &changes, maps, isa, 0);
}

bool op_fp_modes_is_default(const struct op_fp_modes *modes, const struct op_maps *maps)
{
	return !maps->has_generated_code && !op_code_scan_recall(&modes->scan, maps);
}
