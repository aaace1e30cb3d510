/* What the user asks of the import of one perf.data recording, and where its flushes go. */
#pragma once

#include <stdio.h>

#include "libop/model/session.h"
#include "pp/symbols/search/finder.h"

/* perf's --itrace, as far as it applies. All zeroes counts every instruction, branch and run. */
struct op_itrace {
	uint64_t period; /* instructions a sample */
	uint32_t depth;  /* branches in a sample's stack */
};

OP_MUST_CHECK struct op_error *op_itrace_parse(const char *text, struct op_itrace *out);

struct op_perf_import {
	uint32_t separate; /* enum op_separate */
	struct op_error *(*keep)(void *argument, const struct op_session *flush); /* may be NULL */
	void *argument;
	uint64_t wait_threshold_ns; /* 0 for the default */
	bool may_be_empty; /* as one file of a series from perf record --switch-output can be */

	struct op_itrace itrace;
	const struct op_search *search; /* for traced binaries; NULL for the usual places */
	FILE *listing; /* if not NULL, gets the trace's units and packets, and nothing is counted */
};
