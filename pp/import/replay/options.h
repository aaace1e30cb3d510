/* What to count in trace: perf's --itrace, as far as it applies. */
#pragma once

#include <stdint.h>

#include "libop/base/error.h"

/* All zeroes counts every instruction, branch and run. */
struct op_itrace {
	uint64_t period; /* instructions a sample */
	uint32_t depth;  /* branches in a sample's stack */
};

OP_MUST_CHECK struct op_error *op_itrace_parse(const char *text, struct op_itrace *out);
