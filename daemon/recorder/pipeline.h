/* The live half of the recorder: it opens the sources, waits for their records, and passes them in
 * order of time to an engine whose host is this machine. recorder.c drives it, and decides when the
 * engine's counts are cut into a flush for the writer.
 *
 * Every call is from the thread that reads the rings, and none waits for a disk. */
#pragma once

#include "daemon/files/opener.h"
#include "daemon/files/rule_cache.h"
#include "daemon/recorder/kernel_map.h"
#include "daemon/recorder/record_clock.h"
#include "daemon/recorder/recorder.h"
#include "daemon/task/cgroup_finder.h"

/* The recorder reads the members, and lends the kernel map and the name files to its flushes. */
struct op_pipeline {
	const struct op_recorder_config *config;
	struct op_live live;
	struct op_sources sources;
	struct op_engine *engine;
	const struct op_sampler *sampler; /* the first of the sources */

	/* The engine's host. */
	struct op_file_opener *opener;
	struct op_rule_cache *rule_cache; /* NULL without call stacks */
	struct op_name_file_cache name_files;
	struct op_kernel_map kernel_map;
	struct op_cgroup_finder cgroups;

	struct op_record_clock clock;
	uint64_t read_boot_ns; /* when the sources were last read */

	bool sampling;
	OP_VEC(struct pollfd) polled;
	uint64_t read_due_ns, monitor_due_ns; /* monotonic */
	size_t event_count;                   /* of the rings, when last described */
	size_t note_count;                    /* already logged */
	uint64_t in_modules;                  /* samples, when the modules were last checked */
};

/* Opens the sources, paused. The configuration must outlive the pipeline. */
OP_MUST_CHECK struct op_error *op_pipeline_open(const struct op_recorder_config *config,
						struct op_pipeline **out);
void op_pipeline_free(struct op_pipeline *pipeline);
OP_DEFINE_SCOPED(op_pipeline)

/* After a stop, the engine has had every record. */
OP_MUST_CHECK struct op_error *op_pipeline_start(struct op_pipeline *pipeline);
OP_MUST_CHECK struct op_error *op_pipeline_stop(struct op_pipeline *pipeline);

/* What else ends a wait. */
struct op_wake_on {
	struct pollfd *fds; /* their revents are set */
	size_t fd_count;
	int writer_fd;
	uint64_t deadline_ns; /* on the monotonic clock; UINT64_MAX for never */
	bool read_timer;      /* also while paused, so that waiting samples can time out */
};

/* Sleeps in one poll() until there is work, and does its own part of that. Gives the monotonic
 * time at which it woke. */
OP_MUST_CHECK struct op_error *op_pipeline_wait(struct op_pipeline *pipeline,
						const struct op_wake_on *wake, uint64_t *now_ns);

/* Gives the engine all that was sampled before the call. */
OP_MUST_CHECK struct op_error *op_pipeline_catch_up(struct op_pipeline *pipeline);

/* Moves the engine's counts into `flush`, which is empty, as one span. */
OP_MUST_CHECK struct op_error *
op_pipeline_cut(struct op_pipeline *pipeline, const struct op_span *span, struct op_session *flush);
