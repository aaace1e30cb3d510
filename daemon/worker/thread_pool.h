/* Threads that do slow work for the ring reader. Jobs begin in the order given, and come back
 * through a pipe that the reader polls. Calls are from the reader's thread, unless noted. */
#pragma once

#include <stdbool.h>

#include "libop/base/error.h"

/* The first member of a job. The crew borrows a job from op_thread_pool_submit() until it hands it
 * back. */
struct op_job {
	struct op_job *next;
};

typedef void op_work_fn(void *argument, struct op_job *job);

struct op_thread_pool;

/* The threads start with every signal blocked. */
OP_MUST_CHECK struct op_error *op_thread_pool_new(unsigned threads, op_work_fn *work,
						  void *argument, struct op_thread_pool **out);

void op_thread_pool_submit(struct op_thread_pool *pool, struct op_job *job);

/* For work that samples are waiting for, in a queue that is soon full: gives the crew's thread that
 * calls it the priority of the reader, which is the process's first thread. */
void op_thread_take_readers_priority(void);

/* Readable when a job is done. */
int op_thread_pool_fd(const struct op_thread_pool *pool);

/* A finished job, or NULL. Never waits. */
struct op_job *op_thread_pool_take(struct op_thread_pool *pool);

/* Ends the threads and frees the crew, handing every job that it still has to `discard`. A thread
 * stuck in the kernel cannot be ended: then it gives false, and leaves that thread its job, the
 * crew and the argument for good. Accepts NULL. */
bool op_thread_pool_stop(struct op_thread_pool *pool, void (*discard)(struct op_job *job));
