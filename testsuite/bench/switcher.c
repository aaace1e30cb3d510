/* switcher RATE SECONDS: two threads on one CPU take turns to compute, and so switch RATE times a
 * second, or as often as they can. Prints the switches a second, and the nanoseconds from one
 * thread's last instruction to the other's first. That holds all that the kernel does for a waking
 * and a switch. It is the mean of the middle half, since other programs get in between some. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static int pipes[2][2];
static uint64_t period_ns, start_ns, end_ns;
static uint32_t *handovers;
static size_t count;

static uint64_t now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* What is passed on is the time of passing it, or 0 to end. */
static void *run(void *second)
{
	for (uint64_t passed_ns = 1; passed_ns;) {
		if (read(pipes[!!second][0], &passed_ns, sizeof passed_ns) < 0)
			abort();
		if (!passed_ns)
			break;
		uint64_t time_ns = now_ns();
		handovers[count++] = (uint32_t)(time_ns - passed_ns);
		while (time_ns < start_ns + count * period_ns)
			time_ns = now_ns();
		passed_ns = time_ns < end_ns ? time_ns : 0;
		if (write(pipes[!second][1], &passed_ns, sizeof passed_ns) < 0)
			abort();
	}
	return NULL;
}

static int ascending(const void *a, const void *b)
{
	const uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
	return (first > second) - (first < second);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	const double rate = strtod(argv[1], NULL), seconds = strtod(argv[2], NULL);
	handovers = calloc((size_t)(rate * seconds * 1.01) + 2, sizeof *handovers);
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	/* A batch thread does not preempt its waker, which would make two switches of one. */
	if (!handovers || sched_setaffinity(0, sizeof cpus, &cpus) ||
	    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 }) || pipe(pipes[0]) ||
	    pipe(pipes[1]))
		return 1;
	period_ns = (uint64_t)(1e9 / rate);
	start_ns = now_ns();
	end_ns = start_ns + (uint64_t)(seconds * 1e9);
	pthread_t other;
	if (write(pipes[0][1], &start_ns, sizeof start_ns) < 0 ||
	    pthread_create(&other, NULL, run, &other))
		return 1;
	run(NULL);
	pthread_join(other, NULL);

	qsort(handovers, count, sizeof *handovers, ascending);
	const size_t first = count / 4, end = count - count / 4;
	double sum = 0;
	for (size_t i = first; i < end; i++)
		sum += handovers[i];
	printf("%.0f %.0f\n", (double)count / seconds, sum / (double)(end - first));
	free(handovers);
	return 0;
}
