/* relay COUNT: runs that many brief threads, one after another, and prints their ids. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

static void *run(void *argument)
{
	printf("%ld\n", syscall(SYS_gettid));
	while (thread_cpu_ms() < 0.4)
		for (volatile int i = 0; i < 10000; i++)
			continue;
	return argument;
}

int main(int argc, char **argv)
{
	for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--) {
		pthread_t thread;
		if (pthread_create(&thread, NULL, run, NULL) || pthread_join(thread, NULL))
			return 1;
	}
	return 0;
}
