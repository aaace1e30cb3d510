/* Turns a decoded sample of a perf.data file into the records that the engine counts. One that
 * read a group of counters becomes a sample for each, and some keep their call chain in another
 * field: the branch stack, or a BPF program's output. */
#pragma once

#include "pp/import/replay/replay.h"

struct op_counter_row {
	struct op_counter_key {
		uint64_t id;
		uint64_t tid; /* 0 unless each thread has a value of its own */
	} key;
	uint64_t last_value;
	bool was_read;
};

struct op_samples {
	/* Set these; the rest starts as zeroes. */
	struct op_replay *replay;
	struct op_perf_scratch *scratch; /* which the samples were decoded into */

	OP_TABLE(struct op_counter_row) counters;
	OP_VEC(uint64_t) chain;
};

void op_samples_release(struct op_samples *samples);

/* Pushes to the replay, which has begun. An event joins the session with its first sample, so those
 * that only track make no column. */
OP_MUST_CHECK struct op_error *op_samples_take(struct op_samples *samples,
					       struct op_perf_event *event,
					       struct op_perf_decoded *decoded);
