#include "daemon/worker/thread_pool.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "libop/base/file.h"
#include "libop/base/thread.h"
#include "libop/base/vec.h"

enum {
	STACK_BYTES = 256 << 10,
	STOP_SECONDS = 5
};

struct queue {
	struct op_job *first;
	struct op_job *last;
};

struct op_thread_pool {
	op_work_fn *work;
	void *argument;
	OP_VEC(pthread_t) threads;
	struct op_pipe wake;

	pthread_mutex_t lock; /* over what follows; never held during work */
	pthread_cond_t changed;
	struct queue waiting, done;
	bool stopping;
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
	while (!pool->stopping) {
		struct op_job *job = dequeue(&pool->waiting);
		if (!job) {
			pthread_cond_wait(&pool->changed, &pool->lock);
			continue;
		}
		pthread_mutex_unlock(&pool->lock);
		pool->work(pool->argument, job);
		pthread_mutex_lock(&pool->lock);
		/* The pipe holds one byte for as long as any job is done. */
		if (!pool->done.first)
			(void)!write(pool->wake.write_end, "", 1);
		enqueue(&pool->done, job);
	}
	pool->ended++;
	pthread_cond_broadcast(&pool->changed);
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

static struct op_error *start_threads(struct op_thread_pool *pool, unsigned count)
{
	OP_TRY(op_pipe_make(&pool->wake, O_NONBLOCK));
	OP_TRY(op_vec_reserve(&pool->threads, count));

	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	int failure = 0;
	while (!failure && pool->threads.count < count) {
		failure = op_thread_start(&pool->threads.items[pool->threads.count], &attributes,
					  serve, pool);
		pool->threads.count += !failure;
	}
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
	*pool = (struct op_thread_pool){ .work = work, .argument = argument, .wake = OP_NO_PIPE };
	pthread_mutex_init(&pool->lock, NULL);
	op_cond_init(&pool->changed);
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
	enqueue(&pool->waiting, job);
	pthread_mutex_unlock(&pool->lock);
	pthread_cond_signal(&pool->changed);
}

void op_thread_take_readers_priority(void)
{
	(void)setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, (id_t)getpid()));
}

int op_thread_pool_fd(const struct op_thread_pool *pool)
{
	return pool->wake.read_end;
}

struct op_job *op_thread_pool_take(struct op_thread_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	struct op_job *job = dequeue(&pool->done);
	char byte;
	if (job && !pool->done.first)
		(void)!read(pool->wake.read_end, &byte, 1);
	pthread_mutex_unlock(&pool->lock);
	return job;
}

bool op_thread_pool_stop(struct op_thread_pool *pool, void (*discard)(struct op_job *job))
{
	if (!pool)
		return true;
	pthread_mutex_lock(&pool->lock);
	pool->stopping = true;
	pthread_cond_broadcast(&pool->changed);
	const uint64_t deadline_ns = op_clock_ns(CLOCK_MONOTONIC) + STOP_SECONDS * OP_SECOND_NS;
	while (pool->ended < pool->threads.count &&
	       !op_cond_wait_until(&pool->changed, &pool->lock, deadline_ns))
		;
	const bool ended = pool->ended == pool->threads.count;
	for (struct op_job *job;
	     discard && ((job = dequeue(&pool->waiting)) || (job = dequeue(&pool->done)));)
		discard(job);
	pthread_mutex_unlock(&pool->lock);
	if (!ended)
		return false;

	OP_VEC_EACH(thread, &pool->threads)
		pthread_join(*thread, NULL);
	op_pipe_release(&pool->wake);
	pthread_cond_destroy(&pool->changed);
	pthread_mutex_destroy(&pool->lock);
	op_vec_release(&pool->threads);
	free(pool);
	return true;
}
