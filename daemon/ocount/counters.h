/* Counts events for some threads or on some CPUs. ocount opens and starts the counters, and then
 * takes rows of counts from them, at each interval or at the end. */
#pragma once

#include "libop/base/table.h"
#include "libop/base/text.h"
#include "libop/events/spec.h"
#include "libop/perf/kernel.h"

#define OP_COUNT_ALL (-1) /* for a CPU or thread: not told apart */

struct op_count_request {
	OP_VEC(struct op_spec) specs;
	OP_VEC(pid_t) threads; /* if there are none, all that runs on `cpus` */
	struct op_cpus cpus;
	bool any_cpu;       /* with no threads: a CPU that comes online joins `cpus` */
	bool inherit;       /* also the threads and processes that they start */
	bool start_on_exec; /* the threads' counters start when they call exec */
	int separate_cpu, separate_thread; /* ints for popt's sake */
};

void op_count_request_release(struct op_count_request *request);

struct op_count_row {
	struct op_count_row_key {
		int32_t thread;
		int32_t cpu;
		uint32_t event; /* a position among the specs */
	} key;
	uint64_t count;
	uint64_t enabled_ns;
	uint64_t running_ns; /* less than enabled_ns if the event had no counter for a time */
};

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

/* Set the first three, which are borrowed, and leave the rest zero. */
struct op_counters {
	const struct op_perf_kernel *kernel;
	const struct op_machine *machine;
	struct op_count_request *request;
	struct op_strings notes;
	OP_VEC(struct op_counter) all;      /* those of one event and thread are neighbours */
	OP_TABLE(struct op_count_row) rows; /* as last taken: by thread, CPU and event */
	bool scaled; /* some of their counts are estimates for all of enabled_ns */
};

/* Where the request cannot be met in full, it adds to the notes and amends the request's specs: the
 * default event may become TIMER, and kernel mode may be left out. */
OP_MUST_CHECK struct op_error *op_counters_open(struct op_counters *counters);
void op_counters_release(struct op_counters *counters);

/* Adds a note, unless the same one is there. */
OP_MUST_CHECK OP_PRINTF(2) struct op_error *op_counters_note(struct op_counters *counters,
							     const char *format, ...);

void op_counters_start(struct op_counters *counters);
void op_counters_stop(struct op_counters *counters);

/* Brings each counter's `last` and `untaken` up to date. */
OP_MUST_CHECK struct op_error *op_counters_read(struct op_counters *counters);

/* Call at least once a second: an SH-4A's counters wrap unnoticed by the kernel. */
OP_MUST_CHECK struct op_error *op_counters_poll(struct op_counters *counters);

/* For whole CPUs: starts counting on those that have come online, or come back, with a note. Call
 * it while counting, a few ticks of the kernel's clock apart or more. */
OP_MUST_CHECK struct op_error *op_counters_follow_hotplug(struct op_counters *counters);

/* Replaces the rows with what was counted since the last call. */
OP_MUST_CHECK struct op_error *op_counters_take(struct op_counters *counters);

static inline bool op_counters_on_superh(const struct op_counters *counters)
{
	return op_text_starts_with(counters->machine->cpu_type, "sh/");
}
