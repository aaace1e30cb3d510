/* The thread that owns the store, so that the one that reads the rings never waits for the disk.
 *
 * The recorder gives it jobs, each a flush and what to do after it, and takes them back in the same
 * order when they are done. What cannot be written is kept, inside a budget, and goes out with the
 * next flush that can. Every call is from the thread that reads the rings. */
#pragma once

#include "daemon/names/file_cache.h"
#include "daemon/recorder/recorder.h"
#include "daemon/worker/thread_pool.h"
#include "libop/kernel/kallsyms.h"

struct op_write_job {
	struct op_job base;
	enum op_recorder_task task;
	char *name;              /* to save as */
	struct op_session flush; /* has no span if nothing was sampled */
	struct op_buffer packed; /* in place of the flush, for one that has to wait its turn */
	size_t packed_bytes;     /* stays when the writer has unpacked it */
	struct op_kernel_places places;
	struct op_name_file_list name_files;
	uint64_t cut_ns;   /* on CLOCK_MONOTONIC; 0 if the records have another clock */
	bool more_to_come; /* there are, or will be, samples after this flush */
	bool may_wait;     /* it was cut only to empty the log, and can be written with the next */

	uint64_t asked_ns; /* on the records' clock */
	op_task_done_fn *done;
	void *argument;

	struct op_error *disk_error; /* samples are still only in memory */
	struct op_error *task_error; /* the reset or save failed */
};

void op_write_job_free(struct op_write_job *job);
OP_DEFINE_SCOPED(op_write_job)

struct op_writer;

/* Opens the store before it returns. The store and the backlog may each use memory_bytes. */
OP_MUST_CHECK struct op_error *op_writer_new(const struct op_recorder_config *config,
					     uint64_t memory_bytes, struct op_writer **out);

/* Unless `samples_dropped`, takes back the mark that says that samples are to come. */
void op_writer_close(struct op_writer *writer, bool samples_dropped);

/* Its one thread, to which a struct op_write_job is submitted. */
struct op_thread_pool *op_writer_pool(const struct op_writer *writer);
