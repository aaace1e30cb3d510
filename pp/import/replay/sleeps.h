/* simpleperf record --trace-offcpu samples each thread as it leaves a CPU. Such a sample stands for
 * the time until the thread is next seen running, so it is held back until then. */
#pragma once

#include "libop/engine/source.h"

struct op_sleeper {
	uint32_t key; /* the tid */
	struct op_record *sample;
};

struct op_sleeps {
	uint32_t event; /* the number of those samples' event, or OP_NONE: set this */
	OP_TABLE(struct op_sleeper) sleepers;
};

void op_sleeps_release(struct op_sleeps *sleeps);

/* Takes records in order of time, and passes on all but those of kind OP_RECORD_SWITCH_IN. */
OP_MUST_CHECK struct op_error *
op_sleeps_take(struct op_sleeps *sleeps, const struct op_record *record, struct op_sources *to);

/* Passes on the samples of threads that never ran again. They weigh nothing, as in simpleperf's
 * report: the thread may have ended. */
OP_MUST_CHECK struct op_error *op_sleeps_drain(struct op_sleeps *sleeps, struct op_sources *to);
