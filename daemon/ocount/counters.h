/* Counts events for some threads or on some CPUs. ocount opens and starts the counters, and then
 * takes rows of counts from them, at each interval or at the end. */
#pragma once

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
	bool separate_cpu;
	bool separate_thread;
};

void op_count_request_release(struct op_count_request *request);

struct op_count_row {
	size_t event; /* a position among the specs */
	int cpu;
	pid_t thread;
	uint64_t count;
	uint64_t enabled_ns;
	uint64_t running_ns; /* less than enabled_ns if the event had no counter for a time */
	bool scaled;         /* `count` is an estimate for all of enabled_ns */
};

struct op_count_rows {
	struct op_count_row *items;
	size_t count;
	size_t capacity;
};

static inline void op_count_rows_release(struct op_count_rows *rows)
{
	op_vec_release(rows);
}

struct op_counters;

/* Borrows its arguments. Where the request cannot be met in full, it adds to `notes` and amends the
 * request's specs: the default event may become TIMER, and kernel mode may be left out. */
OP_MUST_CHECK struct op_error *op_counters_open(const struct op_perf_kernel *kernel,
						const struct op_machine *machine,
						struct op_count_request *request,
						struct op_strings *notes, struct op_counters **out);
void op_counters_free(struct op_counters *counters);
OP_DEFINE_SCOPED(op_counters)

void op_counters_start(struct op_counters *counters);
void op_counters_stop(struct op_counters *counters);

/* Call at least once a second: an SH-4A's counters wrap unnoticed by the kernel. */
OP_MUST_CHECK struct op_error *op_counters_poll(struct op_counters *counters);

/* For whole CPUs: starts counting on those that have come online, or come back, with a note. Call
 * it while counting, a few ticks of the kernel's clock apart or more. */
OP_MUST_CHECK struct op_error *op_counters_follow_hotplug(struct op_counters *counters);

/* Replaces the rows with what was counted since the last call, by thread, CPU and event. */
OP_MUST_CHECK struct op_error *op_counters_take(struct op_counters *counters,
						struct op_count_rows *rows);

/* The longest time that any counter has been attached and enabled, as of the last rows taken. */
uint64_t op_counters_enabled_ns(const struct op_counters *counters);
