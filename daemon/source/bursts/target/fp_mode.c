#include "daemon/source/bursts/target/fp_mode.h"

void op_fp_mode_search(struct op_code_scan *scan, const struct op_maps *maps,
		       const struct op_isa *isa)
{
	/* With libffi, a script can call any function. A library that has been closed cannot be
	 * searched. */
	static const char *const names[] = { "fesetround", "fesetenv", "fesetmode", "feupdateenv",
					     "ffi_call",   "dlclose",  NULL };
	const struct op_code_search changes = { isa->sets_fp_mode, names,
						.names_in_all_constants = true };
	if (!maps->has_generated_code)
		op_code_scan_process(scan, &changes, maps, 0);
}

bool op_fp_mode_is_default(const struct op_code_scan *scan, const struct op_maps *maps)
{
	return !maps->has_generated_code && !op_code_scan_recall(scan, maps);
}
