/* Threads that wait in different ways, for a second or so. For each it prints its name, its id and,
 * in milliseconds: its lifetime as it saw it, and as its creator did; its CPU time; and when it was
 * done. The true lifetime lies between the two. */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spin.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];

static double now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static __attribute__((noinline)) void wait_for_lock(void)
{
	pthread_mutex_lock(&mutex);
	pthread_mutex_unlock(&mutex);
}

static __attribute__((noinline)) void nap(void)
{
	usleep(50);
	__asm__ volatile("");
}

static void locker(void)
{
	wait_for_lock();
	for (int i = 0; i < 1000; i++)
		nap();
	poll(NULL, 0, 300);
}

static void reader(void)
{
	char byte;
	while (read(ends[0], &byte, 1) == 1)
		spin_for(1);
}

static void writer(void)
{
	for (int i = 0; i < 40; i++) {
		usleep((unsigned)(i % 8) * 7000);
		if (write(ends[1], "", 1) != 1)
			break;
	}
	close(ends[1]);
}

struct role {
	const char *name;
	void (*play)(void);
	pthread_t thread;
	long tid;
	double created_ms, started_ms, done_ms, cpu_ms;
};

static void *play(void *argument)
{
	struct role *role = argument;
	role->started_ms = now_ms();
	role->tid = syscall(SYS_gettid);
	pthread_setname_np(pthread_self(), role->name);
	role->play();
	role->done_ms = now_ms();
	usleep(100); /* perf sched does not name the thread in the last wait before it exits */
	role->cpu_ms = thread_cpu_ms();
	return NULL;
}

/* glibc sets the lock's word to 2 when a thread is about to wait for it. */
static int is_contended(void)
{
	return *(volatile int *)&mutex == 2;
}

int main(void)
{
	struct role roles[] = { { "locker", locker }, { "writer", writer }, { "reader", reader } };
	if (pipe(ends))
		return 1;
	pthread_mutex_lock(&mutex);
	for (int i = 0; i < 3; i++) {
		roles[i].created_ms = now_ms();
		pthread_create(&roles[i].thread, NULL, play, &roles[i]);
	}
	for (int tries = 0; tries < 5000 && !is_contended(); tries++)
		usleep(1000);
	usleep(400000);
	pthread_mutex_unlock(&mutex);
	for (const struct role *role = roles; role < roles + 3; role++) {
		pthread_join(role->thread, NULL);
		dprintf(1, "%s %ld %f %f %f %f\n", role->name, role->tid,
			role->done_ms - role->started_ms, now_ms() - role->created_ms, role->cpu_ms,
			role->done_ms);
	}
	dprintf(1, "main %d\n", getpid());
	return 0;
}
