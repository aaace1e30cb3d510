#include "daemon/worker/thread_pool.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

#include "libop/base/clock.h"
#include "libop/base/vec.h"

enum {
	STACK_BYTES = 256 << 10,
	DISMISS_SECONDS = 5
};

struct queue {
	struct op_job *first;
	struct op_job *last;
};

struct op_thread_pool {
	op_work_fn *work;
	void *argument;
	OP_VEC(pthread_t) threads;
	int wake[2];

	pthread_mutex_t lock; /* over what follows; never held during work */
	pthread_cond_t changed;
	struct queue given, done;
	bool dismissed;
	size_t ended; /* threads */
};

static void enqueue(struct queue *queue, struct op_job *job)
{
	job->next = NULL;
	*(queue->first ? &queue->last->next : &queue->first) = job;
	queue->last = job;
}

static struct op_job *dequeue(struct queue *queue)
{
	struct op_job *job = queue->first;
	if (job)
		queue->first = job->next;
	return job;
}

static void *serve(void *argument)
{
	struct op_thread_pool *pool = argument;
	pthread_mutex_lock(&pool->lock);
	while (!pool->dismissed) {
		struct op_job *job = dequeue(&pool->given);
		if (!job) {
			pthread_cond_wait(&pool->changed, &pool->lock);
			continue;
		}
		pthread_mutex_unlock(&pool->lock);
		pool->work(pool->argument, job);
		pthread_mutex_lock(&pool->lock);
		/* The pipe holds one byte for as long as any job is done. */
		if (!pool->done.first)
			(void)!write(pool->wake[1], "", 1);
		enqueue(&pool->done, job);
	}
	pool->ended++;
	pthread_cond_broadcast(&pool->changed);
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

static struct op_error *start_threads(struct op_thread_pool *pool, unsigned count)
{
	if (pipe2(pool->wake, O_CLOEXEC | O_NONBLOCK))
		return op_error_sys(errno, "cannot make a pipe");
	OP_TRY(op_vec_reserve(&pool->threads, count));

	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int failure = 0;
	while (!failure && pool->threads.count < count) {
		failure = pthread_create(&pool->threads.items[pool->threads.count], &attributes,
					 serve, pool);
		pool->threads.count += !failure;
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	if (failure)
		return op_error_suggest(
			op_error_sys(failure, "cannot start a thread"),
			"raise the limit on processes (ulimit -u), or free some memory");
	return NULL;
}

struct op_error *op_thread_pool_new(unsigned threads, op_work_fn *work, void *argument,
				    struct op_thread_pool **out)
{
	struct op_thread_pool *pool = malloc(sizeof *pool);
	if (!pool)
		return op_error_no_memory();
	*pool = (struct op_thread_pool){ .work = work, .argument = argument, .wake = { -1, -1 } };
	pthread_mutex_init(&pool->lock, NULL);
	pthread_condattr_t attributes;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC); /* the wall clock jumps */
	pthread_cond_init(&pool->changed, &attributes);
	pthread_condattr_destroy(&attributes);
	struct op_error *err = start_threads(pool, threads);
	if (err)
		op_thread_pool_stop(pool, NULL);
	else
		*out = pool;
	return err;
}

void op_thread_pool_submit(struct op_thread_pool *pool, struct op_job *job)
{
	pthread_mutex_lock(&pool->lock);
	enqueue(&pool->given, job);
	pthread_mutex_unlock(&pool->lock);
	pthread_cond_signal(&pool->changed);
}

void op_thread_take_readers_priority(void)
{
	(void)setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, (id_t)getpid()));
}

int op_thread_pool_fd(const struct op_thread_pool *pool)
{
	return pool->wake[0];
}

struct op_job *op_thread_pool_take(struct op_thread_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	struct op_job *job = dequeue(&pool->done);
	char byte;
	if (job && !pool->done.first)
		(void)!read(pool->wake[0], &byte, 1);
	pthread_mutex_unlock(&pool->lock);
	return job;
}

bool op_thread_pool_stop(struct op_thread_pool *pool, void (*discard)(struct op_job *job))
{
	if (!pool)
		return true;
	pthread_mutex_lock(&pool->lock);
	pool->dismissed = true;
	pthread_cond_broadcast(&pool->changed);
	const struct timespec deadline = {
		.tv_sec = (time_t)(op_clock_ns(CLOCK_MONOTONIC) / OP_SECOND_NS) + DISMISS_SECONDS
	};
	while (pool->ended < pool->threads.count &&
	       !pthread_cond_timedwait(&pool->changed, &pool->lock, &deadline))
		;
	const bool ended = pool->ended == pool->threads.count;
	for (struct op_job *job;
	     discard && ((job = dequeue(&pool->given)) || (job = dequeue(&pool->done)));)
		discard(job);
	pthread_mutex_unlock(&pool->lock);
	if (!ended)
		return false;

	OP_VEC_EACH(thread, &pool->threads)
		pthread_join(*thread, NULL);
	op_close_scoped(&pool->wake[0]);
	op_close_scoped(&pool->wake[1]);
	pthread_cond_destroy(&pool->changed);
	pthread_mutex_destroy(&pool->lock);
	op_vec_release(&pool->threads);
	free(pool);
	return true;
}
