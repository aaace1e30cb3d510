#include "daemon/recorder/crew.h"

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

struct op_crew {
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
	struct op_crew *crew = argument;
	pthread_mutex_lock(&crew->lock);
	while (!crew->dismissed) {
		struct op_job *job = dequeue(&crew->given);
		if (!job) {
			pthread_cond_wait(&crew->changed, &crew->lock);
			continue;
		}
		pthread_mutex_unlock(&crew->lock);
		crew->work(crew->argument, job);
		pthread_mutex_lock(&crew->lock);
		/* The pipe holds one byte for as long as any job is done. */
		if (!crew->done.first)
			(void)!write(crew->wake[1], "", 1);
		enqueue(&crew->done, job);
	}
	crew->ended++;
	pthread_cond_broadcast(&crew->changed);
	pthread_mutex_unlock(&crew->lock);
	return NULL;
}

static struct op_error *start_threads(struct op_crew *crew, unsigned count)
{
	if (pipe2(crew->wake, O_CLOEXEC | O_NONBLOCK))
		return op_error_sys(errno, "cannot make a pipe");
	OP_TRY(op_vec_reserve(&crew->threads, count));

	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int failure = 0;
	while (!failure && crew->threads.count < count) {
		failure = pthread_create(&crew->threads.items[crew->threads.count], &attributes,
					 serve, crew);
		crew->threads.count += !failure;
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	if (failure)
		return op_error_suggest(
			op_error_sys(failure, "cannot start a thread"),
			"raise the limit on processes (ulimit -u), or free some memory");
	return NULL;
}

struct op_error *op_crew_new(unsigned threads, op_work_fn *work, void *argument,
			     struct op_crew **out)
{
	struct op_crew *crew = malloc(sizeof *crew);
	if (!crew)
		return op_error_no_memory();
	*crew = (struct op_crew){ .work = work, .argument = argument, .wake = { -1, -1 } };
	pthread_mutex_init(&crew->lock, NULL);
	pthread_condattr_t attributes;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC); /* the wall clock jumps */
	pthread_cond_init(&crew->changed, &attributes);
	pthread_condattr_destroy(&attributes);
	struct op_error *err = start_threads(crew, threads);
	if (err)
		op_crew_dismiss(crew, NULL);
	else
		*out = crew;
	return err;
}

void op_crew_give(struct op_crew *crew, struct op_job *job)
{
	pthread_mutex_lock(&crew->lock);
	enqueue(&crew->given, job);
	pthread_mutex_unlock(&crew->lock);
	pthread_cond_signal(&crew->changed);
}

void op_crew_take_readers_priority(void)
{
	(void)setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, (id_t)getpid()));
}

int op_crew_fd(const struct op_crew *crew)
{
	return crew->wake[0];
}

struct op_job *op_crew_take(struct op_crew *crew)
{
	pthread_mutex_lock(&crew->lock);
	struct op_job *job = dequeue(&crew->done);
	char byte;
	if (job && !crew->done.first)
		(void)!read(crew->wake[0], &byte, 1);
	pthread_mutex_unlock(&crew->lock);
	return job;
}

bool op_crew_dismiss(struct op_crew *crew, void (*discard)(struct op_job *job))
{
	if (!crew)
		return true;
	pthread_mutex_lock(&crew->lock);
	crew->dismissed = true;
	pthread_cond_broadcast(&crew->changed);
	const struct timespec deadline = {
		.tv_sec = (time_t)(op_clock_ns(CLOCK_MONOTONIC) / OP_SECOND_NS) + DISMISS_SECONDS
	};
	while (crew->ended < crew->threads.count &&
	       !pthread_cond_timedwait(&crew->changed, &crew->lock, &deadline))
		;
	const bool ended = crew->ended == crew->threads.count;
	for (struct op_job *job;
	     discard && ((job = dequeue(&crew->given)) || (job = dequeue(&crew->done)));)
		discard(job);
	pthread_mutex_unlock(&crew->lock);
	if (!ended)
		return false;

	OP_VEC_EACH(thread, &crew->threads)
		pthread_join(*thread, NULL);
	op_close_scoped(&crew->wake[0]);
	op_close_scoped(&crew->wake[1]);
	pthread_cond_destroy(&crew->changed);
	pthread_mutex_destroy(&crew->lock);
	op_vec_release(&crew->threads);
	free(crew);
	return true;
}
