/* Samples the calling process for a moment, so that the doctor reports what really arrives and not
 * only what opens. */
#pragma once

#include "daemon/source/rings/sampler.h"

struct op_trial {
	uint64_t samples;
	uint64_t with_user_chain; /* the kernel at least began a walk of our stack */
	uint64_t with_branches;
};

/* Samples `event` with call chains or branch stacks, spinning until a few samples have come or a
 * quarter of a second of CPU time has passed. */
OP_MUST_CHECK struct op_error *op_trial_run(const struct op_perf_kernel *kernel, const char *event,
					    bool branch_stacks, struct op_trial *out);
