/* brief processes|threads|orphans MS: spends that much CPU time in tasks of 0.4 ms each, which is
 * less than a sampling period. Nobody waits for the orphans. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

#define TASK_MS 0.4

static void *in_brief_task(void *argument)
{
	const double end_ms = thread_cpu_ms() + TASK_MS;
	while (thread_cpu_ms() < end_ms)
		for (unsigned i = 0; i < 20000; i++)
			__asm__ volatile("" : "+r"(i));
	return argument;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	if (!strcmp(argv[1], "orphans"))
		(void)signal(SIGCHLD, SIG_IGN);
	for (long left = (long)(strtod(argv[2], NULL) / TASK_MS); left > 0; left--) {
		pthread_t thread;
		if (!strcmp(argv[1], "threads")) {
			if (pthread_create(&thread, NULL, in_brief_task, NULL) ||
			    pthread_join(thread, NULL))
				return 1;
		} else if (fork()) {
			wait(NULL);
		} else {
			in_brief_task(NULL);
			_exit(0);
		}
	}
	return 0;
}
