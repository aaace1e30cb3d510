/* blocker STEP...: waits in known ways, one step after another. Each step that waits prints its
 * name and how many milliseconds that took.
 *
 *	lock MS      the thread "victim" waits for a mutex while "holder" computes for so long
 *	hog MS       the thread "starved" is runnable while "hog" keeps their one CPU for so long
 *	deadlock     the threads "left" and "right" wait for each other from now on
 *	naps N US    the thread "napper" sleeps so many times for so long
 *	storm        the threads "ping" and "pong" switch as fast as they can from now on
 *	calm         until this
 *	sleep MS
 *	touch FILE
 *	await FILE */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t barrier;
static long length, count;
static volatile int done;
static volatile long calls; /* counted after each call, which so cannot become a jump */
static int to_ping[2], to_pong[2];

static double now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static NOINLINE void sleep_us(long us)
{
	nanosleep(&(struct timespec){ us / 1000000, us % 1000000 * 1000 }, NULL);
	calls++;
}

static NOINLINE void compute(long ms)
{
	for (const double end = now_ms() + (double)ms; now_ms() < end;)
		for (volatile int i = 0; i < 20000; i++)
			;
}

static NOINLINE void take_lock(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	calls++;
}

static void stay_on_one_cpu(void)
{
	cpu_set_t cpus;
	sched_getaffinity(0, sizeof cpus, &cpus);
	int cpu = 0;
	while (!CPU_ISSET(cpu, &cpus))
		cpu++;
	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	sched_setaffinity(0, sizeof cpus, &cpus);
}

static void *holder(void *name)
{
	prctl(PR_SET_NAME, name);
	pthread_mutex_lock(&first);
	pthread_barrier_wait(&barrier);
	while (!done) /* the victim is about to wait */
		sched_yield();
	compute(length);
	pthread_mutex_unlock(&first);
	return NULL;
}

static void *victim(void *name)
{
	prctl(PR_SET_NAME, name);
	const double born = now_ms();
	pthread_barrier_wait(&barrier);
	const double start = now_ms();
	done = 1;
	take_lock(&first);
	printf("lock %.1f\n", now_ms() - start);
	printf("victim %.1f\n", now_ms() - born); /* the barrier is a lock too */
	pthread_mutex_unlock(&first);
	return NULL;
}

/* With the right to, it is a real-time thread, and then nothing else runs there at all. */
static void *hog(void *name)
{
	prctl(PR_SET_NAME, name);
	stay_on_one_cpu();
	while (!done)
		sleep_us(1000);
	pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){ 1 });
	compute(length);
	done = 2;
	return NULL;
}

static void *starved(void *name)
{
	prctl(PR_SET_NAME, name);
	stay_on_one_cpu();
	(void)!nice(19);
	double longest = 0, last = now_ms();
	done = 1;
	for (int over = 0; !over;) {
		over = done == 2;
		const double now = now_ms();
		longest = now - last > longest ? now - last : longest;
		last = now;
	}
	printf("hog %.1f\n", longest);
	return NULL;
}

static void *deadlocked(void *name)
{
	prctl(PR_SET_NAME, name);
	const int is_left = !strcmp(name, "left");
	pthread_mutex_lock(is_left ? &first : &second);
	pthread_barrier_wait(&barrier);
	take_lock(is_left ? &second : &first);
	return NULL;
}

static void *napper(void *name)
{
	prctl(PR_SET_NAME, name);
	const double start = now_ms();
	for (long i = 0; i < count; i++)
		sleep_us(length);
	printf("naps %.1f\n", now_ms() - start);
	return NULL;
}

/* Each passes on the byte that it gets, and ends after passing on a 0. */
static void *stormer(void *name)
{
	prctl(PR_SET_NAME, name);
	stay_on_one_cpu();
	const int is_ping = !strcmp(name, "ping");
	const double start = now_ms();
	for (char byte = 1; byte;)
		if (read(is_ping ? to_ping[0] : to_pong[0], &byte, 1) != 1 ||
		    write(is_ping ? to_pong[1] : to_ping[1], &byte, 1) != 1)
			abort();
	struct timespec cpu;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu);
	printf("%s %.1f\n", (char *)name,
	       now_ms() - start - (double)cpu.tv_sec * 1e3 - (double)cpu.tv_nsec / 1e6);
	return NULL;
}

static pthread_t start(void *(*function)(void *), const char *name)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, function, (void *)name))
		abort();
	return thread;
}

static void join_both(pthread_t one, pthread_t other)
{
	pthread_join(one, NULL);
	pthread_join(other, NULL);
}

int main(int argc, char **argv)
{
	pthread_t ping = 0, pong = 0;
	setvbuf(stdout, NULL, _IOLBF, 0);
	pthread_barrier_init(&barrier, NULL, 2);
	for (int i = 1; i < argc; i++) {
		const char *step = argv[i];
		done = 0;
		if (!strcmp(step, "lock")) {
			length = atol(argv[++i]);
			join_both(start(holder, "holder"), start(victim, "victim"));
		} else if (!strcmp(step, "hog")) {
			length = atol(argv[++i]);
			join_both(start(hog, "hog"), start(starved, "starved"));
		} else if (!strcmp(step, "deadlock")) {
			start(deadlocked, "left");
			start(deadlocked, "right");
		} else if (!strcmp(step, "naps")) {
			count = atol(argv[++i]);
			length = atol(argv[++i]);
			pthread_join(start(napper, "napper"), NULL);
		} else if (!strcmp(step, "storm")) {
			if (pipe(to_ping) || pipe(to_pong) || write(to_ping[1], "\1", 1) != 1)
				abort();
			ping = start(stormer, "ping");
			pong = start(stormer, "pong");
		} else if (!strcmp(step, "calm")) {
			(void)!write(to_ping[1], "", 1);
			join_both(ping, pong);
		} else if (!strcmp(step, "sleep")) {
			sleep_us(atol(argv[++i]) * 1000);
		} else if (!strcmp(step, "touch")) {
			close(creat(argv[++i], 0666));
		} else if (!strcmp(step, "await")) {
			for (i++; access(argv[i], F_OK);)
				sleep_us(20000);
		} else {
			abort();
		}
	}
	return 0;
}
