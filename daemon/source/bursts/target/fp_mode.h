/* Tells whether a process is in the default floating-point mode, which no perf sample shows.
 *
 * exec() resets the mode. So it is the default unless some file of the process has the instruction
 * that sets it or names a function that does, or there is code that cannot be searched. Any doubt
 * means "no", and the emulator then tries every mode. */
#pragma once

#include "daemon/source/bursts/target/scan.h"

/* Searches the files of a process that is new to it. That takes a while, so hold no thread.
 * `scan` serves only this. */
void op_fp_mode_search(struct op_code_scan *scan, const struct op_maps *maps,
		       const struct op_isa *isa);

/* False if these mappings have not been searched. */
bool op_fp_mode_is_default(const struct op_code_scan *scan, const struct op_maps *maps);
