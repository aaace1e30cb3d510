/* The source that reads a perf.data file. It decodes the kernel's records, makes up for the ways in
 * which perf and simpleperf differ from live recording, and pushes the results to the replay. It
 * offers the records that it has no use for to the other sources. */
#pragma once

#include "pp/import/samples/switches.h"
#include "pp/import/samples/tail.h"

extern const struct op_import_source op_perf_data_source;

/* The rest is what source.c shares with samples.c. */
struct op_counter_row {
	struct op_counter_key {
		uint64_t id;
		uint64_t tid; /* 0 unless each thread has a value of its own */
	} key;
	uint64_t last_value;
	bool was_read;
};

struct op_importer {
	struct op_replay *replay;
	uint64_t strays; /* samples of no known event */

	struct op_tail tail;
	bool has_tail;  /* whose records were taken in a first pass */
	bool past_head; /* a record from a ring has come, so synthesized ones are the tail */

	struct op_switch_reader switches;
	OP_TABLE(struct op_counter_row) counters;
	OP_VEC(uint64_t) chain;       /* made from a branch stack */
	const struct op_arch *kernel; /* once a sample has had a copy of its stack */
	struct op_user_stack user;    /* of the latest sample */
	char kworker_name[32];
	struct op_perf_scratch scratch;
};

/* Pushes a sample to the replay, which has begun. An event joins the session with its first sample,
 * so those that only track make no column. */
OP_MUST_CHECK struct op_error *op_importer_take_sample(struct op_importer *importer,
						       struct op_perf_event *event,
						       struct op_perf_decoded *decoded);
