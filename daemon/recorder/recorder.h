/* Live recording, as oprofiled and operf share it. Open it, start it, call op_recorder_turn() in a
 * loop, and finish it. pipeline.h carries records from the sources to the engine; the recorder cuts
 * the engine's counts into flushes, by time and by size; and writer.h stores them.
 *
 * The caller's thread reads the rings, and never waits for the disk or for a file's identity:
 * other threads do those, with every signal blocked. The recorder waits for the child processes
 * that it makes, so the caller must not use wait(-1) or ignore SIGCHLD. */
#pragma once

#include "daemon/source/rings/sampler.h"
#include "libop/control/session_dir.h"
#include "libop/store/store.h"

struct op_recorder_config {
	const char *program;                    /* "oprofiled" or "operf" */
	const struct op_session_dir *directory; /* is followed if it is moved */
	struct op_settings settings;            /* a shallow copy, which is never released */
	struct op_live_request request;         /* the part of them that is for the sources */
	bool keeps_every_sample;                /* in the timeline, and not only around a mark */

	/* Gets a line, without its newline, for each thing that a user should know. Called from
	 * any of the recorder's threads. */
	void (*log)(void *argument, const char *line);
	void *log_argument;
};

/* Accepts NULL for the line, as from a want of memory. */
static inline void op_recorder_log(const struct op_recorder_config *config, const char *line)
{
	if (line && config->log)
		config->log(config->log_argument, line);
}

struct op_recorder_status {
	bool sampling;
	struct op_engine_totals totals;    /* since the recorder was opened */
	uint64_t received;                 /* stored, lost or filtered */
	const struct op_sampler *sampler;  /* for the events in use */
	const struct op_error *disk_error; /* of the last write; on loan until a turn */
};

/* Each takes in all that was sampled before it was asked for. Sampling goes on meanwhile. */
enum op_recorder_task {
	OP_TASK_DUMP,
	OP_TASK_CHECKPOINT, /* a dump, and then one sample file per binary */
	OP_TASK_RESET,
	OP_TASK_SAVE, /* errors as op_store_save_as() */
};

/* Called from within op_recorder_turn(), in the order asked. It owns err. */
typedef void op_task_done_fn(void *argument, struct op_error *err);

struct op_recorder;

/* Opens the events and the session, paused. Starts threads, so detach first. The configuration
 * must outlive the recorder. */
OP_MUST_CHECK struct op_error *op_recorder_open(const struct op_recorder_config *config,
						struct op_recorder **out);

/* Drops what has not been written: see op_recorder_finish(). A recorder that never came to a flush
 * leaves no trace in the session. */
void op_recorder_free(struct op_recorder *recorder);
OP_DEFINE_SCOPED(op_recorder)

/* Both are harmless when repeated. Sampling has begun when the first returns. */
OP_MUST_CHECK struct op_error *op_recorder_start(struct op_recorder *recorder);
OP_MUST_CHECK struct op_error *op_recorder_stop(struct op_recorder *recorder);

/* Sleeps until there is work or one of the caller's descriptors is ready, does the work, and sets
 * their revents. After an error, call op_recorder_finish() and end. */
OP_MUST_CHECK struct op_error *op_recorder_turn(struct op_recorder *recorder, struct pollfd *fds,
						size_t fd_count);

/* `name` is for OP_TASK_SAVE, and is copied. */
OP_MUST_CHECK struct op_error *op_recorder_ask(struct op_recorder *recorder,
					       enum op_recorder_task task, const char *name,
					       op_task_done_fn *done, void *argument);

/* Notes this instant, and returns at once. Every sample from OP_BEFORE_MARK_NS before it to
 * OP_AFTER_MARK_NS after it is saved, by a flush that follows soon. Copies the text. */
OP_MUST_CHECK struct op_error *op_recorder_mark(struct op_recorder *recorder, const char *text);

/* Stops, completes every task, and waits until all is in the sample files. */
OP_MUST_CHECK struct op_error *op_recorder_finish(struct op_recorder *recorder);

struct op_recorder_status op_recorder_status(const struct op_recorder *recorder);
