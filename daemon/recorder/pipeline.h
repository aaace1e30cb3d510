/* The live half of the recorder: it opens the sources, waits for their records, and passes them in
 * order of time to an engine whose host is this machine. recorder.c drives it, and decides when the
 * engine's counts are cut into a flush for the writer.
 *
 * Every call is from the thread that reads the rings, and none waits for a disk. */
#pragma once

#include "daemon/recorder/recorder.h"
#include "daemon/recorder/writer.h"

struct op_pipeline;

/* Opens the sources, paused. The configuration must outlive the pipeline. */
OP_MUST_CHECK struct op_error *op_pipeline_open(const struct op_recorder_config *config,
						struct op_pipeline **out);
void op_pipeline_free(struct op_pipeline *pipeline);
OP_DEFINE_SCOPED(op_pipeline)

/* After a stop, the engine has had every record. */
OP_MUST_CHECK struct op_error *op_pipeline_start(struct op_pipeline *pipeline);
OP_MUST_CHECK struct op_error *op_pipeline_stop(struct op_pipeline *pipeline);
bool op_pipeline_is_sampling(const struct op_pipeline *pipeline);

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

/* Gives the engine all that was sampled before the call. *latest_ns is the last record's time. */
OP_MUST_CHECK struct op_error *op_pipeline_catch_up(struct op_pipeline *pipeline,
						    uint64_t *latest_ns);

/* Moves the engine's counts into `flush`, which is empty, as one span. */
OP_MUST_CHECK struct op_error *
op_pipeline_cut(struct op_pipeline *pipeline, const struct op_span *span, struct op_session *flush);

/* Gives the job what the writer needs to name the kernel code and generated code of its flush. */
OP_MUST_CHECK struct op_error *op_pipeline_lend_names(struct op_pipeline *pipeline,
						      struct op_write_job *job);

/* Closes the files that were kept open for those names, and that the engine's counts do not need.
 */
void op_pipeline_sweep_names(struct op_pipeline *pipeline);
bool op_pipeline_has_jitdumps(const struct op_pipeline *pipeline);

const struct op_engine *op_pipeline_engine(const struct op_pipeline *pipeline);
const struct op_sampler *op_pipeline_sampler(const struct op_pipeline *pipeline);
