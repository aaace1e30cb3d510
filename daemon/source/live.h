/* What a source needs, beyond libop/engine/source.h, to take part in a live recording.
 *
 * A live source is one file that defines a struct op_live_type, and one row of the table in
 * daemon/recorder/pipeline.c. The recorder opens the sources in the table's order, paused. While
 * it is sampling, it drains them all whenever one has a descriptor ready or reaches its deadline,
 * and at least ten times a second. Every call is on the thread that reads the rings, so none may
 * wait for a disk or for another process. */
#pragma once

#include <sys/types.h>

#include "libop/control/settings.h"
#include "libop/engine/source.h"
#include "libop/perf/kernel.h"

/* What the user has asked to record. Each source reads what concerns it. It owns nothing. */
struct op_live_request {
	struct op_strings events;       /* as typed, NAME:COUNT:...; none means the default event */
	uint32_t frequency_hz;          /* if not 0, for each event that gives no count */
	uint32_t stack_depth;           /* most frames a sample; 0 for no call chains */
	enum op_setting_unwind unwind;  /* AUTO is by tables where that can be done */
	uint32_t stack_bytes;           /* that a sample copies; 0 to adapt */
	struct op_strings image_filter; /* exact paths; none keeps everything */

	/* With neither a pid nor a cgroup, the whole system. */
	pid_t pid;              /* a process, with its threads and new children */
	const pid_t *more_pids; /* with pid: others that are recorded like it */
	size_t more_pid_count;
	bool start_on_exec; /* with pid: sampling begins when it calls exec */
	const char *cgroup; /* without pid: its directory */

	enum op_branch_source branches;
	uint32_t branch_overhead_percent; /* not 0, if they may be emulated */

	uint64_t wait_threshold_ns;     /* of a long wait; 0 if waits are not recorded */
	uint32_t wait_overhead_percent; /* of one CPU */

	const struct op_perf_kernel *kernel; /* NULL for the real one */
};

static inline bool op_request_is_system_wide(const struct op_live_request *request)
{
	return !request->pid && !request->cgroup;
}

/* What the sources of one recording share. It outlives them. */
struct op_live {
	const struct op_live_request *request;
	struct op_recording recording; /* a source may add to its notes at any time */

	/* Set by the rings, which are opened first. */
	struct op_sampler *sampler;
	bool has_branch_stacks; /* the hardware records branches */
	bool has_cgroup_ids;    /* in samples, as they can be since Linux 5.7 */
	bool monotonic_time;    /* records carry CLOCK_MONOTONIC, as they can since Linux 4.1 */

	uint64_t clock_skew_ns; /* the records' clock less the monotonic one, modulo 2^64 */
};

/* Only `open` and `source.drain` are required. */
struct op_live_type {
	struct op_source_type source;

	/* Leaves *self NULL if the request does not call for this source. */
	struct op_error *(*open)(struct op_live *live, void **self);

	/* A recording that stops is then drained with OP_DRAIN_LAST. If any start fails, every
	 * source is stopped, even one that is not running. */
	struct op_error *(*start)(void *self);
	void (*stop)(void *self);

	/* Brings what it says in the recording up to date. */
	struct op_error *(*describe)(const void *self, struct op_recording *recording);

	/* Checks that cost system calls. Called before a drain about twice a second, and when a
	 * descriptor hangs up. An error ends the recording. */
	struct op_error *(*monitor)(void *self, struct op_order *order);

	/* Called after each read, when all the records of the first of its two passes have been
	 * delivered. */
	struct op_error *(*delivered)(void *self);

	/* For a source that acts on what it has observed. Called after each wake-up, once the
	 * records have been delivered. The thread's CPU time since `since_cpu_ns` was used for this
	 * source's sake. */
	struct op_error *(*act)(void *self, struct op_order *order, uint64_t since_cpu_ns);
};
