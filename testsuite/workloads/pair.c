/* pair MS: starts a second thread, waits for standard input to end, and then spends that much CPU
 * time in each thread. The first thread ends first. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "testsuite/workloads/spin.h"

static pthread_barrier_t go;
static double each_ms;

static void *in_second_thread(void *argument)
{
	pthread_barrier_wait(&go);
	spin_for(each_ms);
	return argument;
}

static __attribute__((noinline)) void in_first_thread(void)
{
	spin_for(each_ms);
}

int main(int argc, char **argv)
{
	each_ms = argc > 1 ? strtod(argv[1], NULL) : 200;
	pthread_t second;
	if (pthread_barrier_init(&go, NULL, 2) ||
	    pthread_create(&second, NULL, in_second_thread, NULL))
		return 1;
	puts("ready");
	(void)fflush(stdout);
	while (getchar() != EOF)
		continue;
	in_first_thread();
	pthread_barrier_wait(&go);
	pthread_exit(NULL);
}
