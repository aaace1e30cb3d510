/* What this kernel offers this user. Vendors backport, so each feature is tried, and no version is
 * read. */
#pragma once

#include "libop/perf/kernel.h"

struct op_features {
	bool kernel_mode; /* we may sample the kernel */
	bool dummy_event;
	bool mmap2;
	bool comm_exec;
	bool monotonic_clock;
	bool user_stacks; /* registers and a copy of the stack */
	bool stack_limit; /* sample_max_stack */
	bool lost_counts; /* FORMAT_LOST */

	uint32_t max_rate_hz; /* the kernel lowers this by itself when samples are slow */
	uint32_t max_stack_depth;
	uint64_t timer_resolution_ns;
};

/* Fails if this user can open no event at all. pid is -1 for the whole system. */
OP_MUST_CHECK struct op_error *op_features_probe(const struct op_perf_kernel *kernel, pid_t pid,
						 struct op_features *out);
