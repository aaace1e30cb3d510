/* Inside daemon/ocount: the counters that open.c opens and counters.c reads. */
#pragma once

#include "daemon/ocount/counters.h"

/* As read(2) gives it. */
struct op_counter_reading {
	uint64_t value;
	uint64_t enabled_ns;
	uint64_t running_ns;
};

struct op_counter {
	int fd;
	uint32_t event;
	pid_t thread;
	int cpu;
	bool hardware; /* only these wait for a turn on the PMU */
	bool cycles;
	bool partial; /* some CPUs lack the event, so time uncounted is not to be made up for */
	struct op_counter_reading last;
	struct op_counter_reading untaken;
	uint64_t enabled_at_look_ns; /* when hotplug was last looked for */
};

/* The counters of one event and thread are neighbours. */
struct op_counters {
	const struct op_perf_kernel *kernel;
	const struct op_machine *machine;
	struct op_count_request *request;
	struct op_strings *notes;
	OP_VEC(struct op_counter) all;
};

/* Adds a note, unless the same one is there. */
OP_MUST_CHECK OP_PRINTF(2) struct op_error *op_counters_note(struct op_counters *counters,
							     const char *format, ...);

/* Brings each counter's `last` and `untaken` up to date. */
OP_MUST_CHECK struct op_error *op_counters_read(struct op_counters *counters);

static inline bool op_counters_on_superh(const struct op_counters *counters)
{
	return op_text_starts_with(counters->machine->cpu_type, "sh/");
}
