/* Searches the files of a process for code that changes state which no perf sample shows. The C and
 * C++ runtimes are left out: they change it only at the start, or when asked. */
#pragma once

#include "daemon/source/bursts/emulator/isa.h"
#include "daemon/source/bursts/target/maps.h"
#include "libop/base/table.h"

/* What to count. Bytes that only look like an instruction count too. */
struct op_code_search {
	const struct op_code_pattern *patterns;
	const char *const *names;    /* of functions; ends with NULL */
	bool names_in_all_constants; /* otherwise only where a file names its imports */
};

/* What one search has found. All zeroes is an empty one. */
struct op_code_scan {
	OP_TABLE(struct op_code_scan_result {
		uint64_t key; /* of a process's mappings, or of a part of one version of a file */
		uint64_t matches;
	}) results;
};

void op_code_scan_release(struct op_code_scan *scan);

/* Counts until there are more than `allowed`. A file that is new takes a while, so hold no thread.
 */
uint64_t op_code_scan_process(struct op_code_scan *scan, const struct op_code_search *search,
			      const struct op_maps *maps, uint64_t allowed);

/* Whether the process has no shared runtime, so that its C library is searched too. */
bool op_code_scan_is_static(const struct op_maps *maps);

/* Whether a process is in the default floating-point mode. exec() resets the mode. So it is the
 * default unless some file of the process has the instruction that sets it or names a function that
 * does, or there is code that cannot be searched. Any doubt means "no", and the emulator then tries
 * every mode. */
bool op_fp_mode_is_default(const struct op_code_scan *scan, const struct op_maps *maps);

/* Until this has searched its mappings, the answer is "no". `scan` serves only this. */
void op_fp_mode_search(struct op_code_scan *scan, const struct op_maps *maps,
		       const struct op_isa *isa);
