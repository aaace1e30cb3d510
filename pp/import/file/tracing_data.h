/* perf.data's tracing data holds the format of each tracepoint that was recorded. This reads those
 * of the scheduler, which say where their fields are in a sample's raw data. */
#pragma once

#include "libop/kernel/trace_format.h"

enum op_traced_event {
	OP_TRACEPOINT_SWITCH,
	OP_TRACEPOINT_WAKING,
	OP_TRACEPOINT_WAKEUP, /* a little later, and perhaps on the woken thread's CPU */
	OP_TRACEPOINT_COUNT
};

struct op_sched_format {
	bool exists;
	uint64_t id;
	struct op_trace_field flags, own_tid;
	struct op_trace_field other_tid; /* the thread that comes next, or is woken */
	struct op_trace_field state;     /* of a switch */
};

/* All zeroes is none. */
struct op_sched_formats {
	struct op_sched_format of[OP_TRACEPOINT_COUNT];

	/* Bits of a switch's state, whose meanings have changed several times. */
	uint64_t blocked, uninterruptible, idle, dead;
};

/* Any bytes are safe to pass. It takes what it can of damaged ones, and then returns false. */
bool op_tracing_data_read(struct op_cursor in, struct op_sched_formats *formats);

/* A switch's state, as enum op_sched_flag. */
uint16_t op_sched_formats_state(const struct op_sched_formats *formats, uint64_t state);
