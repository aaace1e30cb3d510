/* A pool of threads, for work that would hold up the thread that reads the rings (the reader).
 *
 * The reader submits jobs, which begin in that order. It polls op_thread_pool_fd(), and takes each
 * finished job back. All calls are from the reader's thread, unless noted. */
#pragma once

#include <stdbool.h>

#include "libop/base/error.h"

/* The first member of the caller's own struct, which the pool borrows until it is taken back. */
struct op_job {
	struct op_job *next;
};

typedef void op_work_fn(void *argument, struct op_job *job);

struct op_thread_pool;

/* The threads start with every signal blocked. */
OP_MUST_CHECK struct op_error *op_thread_pool_new(unsigned threads, op_work_fn *work,
						  void *argument, struct op_thread_pool **out);

void op_thread_pool_submit(struct op_thread_pool *pool, struct op_job *job);

/* Gives the calling thread of a pool the priority of the reader, which is the process's first
 * thread. For work that samples wait for, since their queue soon fills. */
void op_thread_take_readers_priority(void);

/* Readable when a job is done. */
int op_thread_pool_fd(const struct op_thread_pool *pool);

/* A finished job, or NULL. Never waits. */
struct op_job *op_thread_pool_take(struct op_thread_pool *pool);

/* Ends the threads and frees the pool, handing every job that it still has to `discard`. A thread
 * that is stuck in the kernel cannot be ended. Then this gives false, and that thread's job, the
 * pool and the `argument` must never be freed. Accepts NULL. */
bool op_thread_pool_stop(struct op_thread_pool *pool, void (*discard)(struct op_job *job));
