/* Takes the bursts that the recorder asks for, one at a time. For each it stops the thread until
 * that is somewhere worth a burst (coverage.h), has the emulator run ahead from there (sandbox.h),
 * and follows the real thread through system calls. */
#pragma once

#include "daemon/source/bursts/emulator/emulator.h"
#include "libop/base/text.h"

struct op_burst {
	struct op_burst_report report;
	struct op_taken_branch branches[OP_BURST_MOST_BRANCHES];
};

struct op_burst_runner;

/* With any `images`, which it borrows, only processes that run one of them are touched. Forks, and
 * blocks SIGIO. */
OP_MUST_CHECK struct op_error *op_burst_runner_new(const struct op_strings *images,
						   struct op_burst_runner **out);
void op_burst_runner_free(struct op_burst_runner *runner);
OP_DEFINE_SCOPED(op_burst_runner)

/* The burst is on loan until the next call. */
OP_MUST_CHECK struct op_error *op_burst_runner_take(struct op_burst_runner *runner,
						    struct op_burst_request request,
						    const struct op_burst **out);
