/* Turns what a recording says of the scheduler into the records from which the engine makes the
 * event WAIT. There are four ways to say it:
 *
 * - perf record --switch-events has the kernel's switch records. If it also samples every switch,
 *   those samples give the stacks.
 * - perf sched record has the tracepoint sched_switch on every CPU, which names the next thread.
 * - simpleperf record --trace-offcpu samples that tracepoint in its own threads.
 * - perf record --off-cpu has sums by stack, and since perf 6.16 the longest waits one by one.
 *
 * The samples remain those of their own events too. */
#pragma once

#include "pp/import/replay/replay.h"

/* All zeroes is the start. */
struct op_switch_reader {
	size_t event_count; /* of the metadata, when the next three were found */
	bool has_switch_records;
	bool has_waking;
	bool tells_preemption;

	bool has_seen_idle; /* leave a CPU, which only a recording of whole CPUs does */
	bool lacks_cpus;    /* some were not recorded, so a wait could have ended unseen */
	OP_TABLE(struct op_last_switch {
		uint32_t key;
		uint64_t time_ns; /* of its last switch */
	}) cpus;
};

void op_switch_reader_release(struct op_switch_reader *reader);

/* PERF_RECORD_SWITCH or PERF_RECORD_SWITCH_CPU_WIDE, of which `trailer` has been decoded. */
OP_MUST_CHECK struct op_error *op_switch_reader_take_switch(struct op_switch_reader *reader,
							    struct op_replay *replay,
							    const struct op_perf_event *event,
							    const struct op_perf_header *header,
							    const struct op_perf_decoded *trailer);

/* Any sample of a tracepoint or a software event. */
OP_MUST_CHECK struct op_error *op_switch_reader_take_sample(struct op_switch_reader *reader,
							    struct op_replay *replay,
							    const struct op_perf_event *event,
							    const struct op_perf_decoded *decoded);

/* PERF_RECORD_LOST. */
OP_MUST_CHECK struct op_error *op_switch_reader_take_loss(const struct op_switch_reader *reader,
							  struct op_replay *replay,
							  const struct op_perf_decoded *decoded);
