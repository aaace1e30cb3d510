/* Starting a background thread, and timed waits that setting the wall clock does not disturb. */
#pragma once

#include <pthread.h>
#include <signal.h>

#include "libop/base/clock.h"

/* As pthread_create(), but the thread has every signal blocked, so signals go to the main thread.
 */
static inline int op_thread_start(pthread_t *thread, const pthread_attr_t *attributes,
				  void *(*run)(void *), void *argument)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	const int failure = pthread_create(thread, attributes, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return failure;
}

/* A condition variable for op_cond_wait_until(). */
static inline void op_cond_init(pthread_cond_t *cond)
{
	pthread_condattr_t attributes;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(cond, &attributes);
	pthread_condattr_destroy(&attributes);
}

/* As pthread_cond_timedwait(), with a deadline on CLOCK_MONOTONIC. */
static inline int op_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, uint64_t due_ns)
{
	const struct timespec due = op_timespec_of(due_ns);
	return pthread_cond_timedwait(cond, lock, &due);
}
