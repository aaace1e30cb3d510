/* brief processes|threads|orphans MS: spends that much CPU time in tasks of about 0.4 ms each,
 * which is less than a sampling period. Nobody waits for the orphans. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

/* It varies, or the tasks could fall into step with the timer. */
static double task_ms;

/* Shared with the children, which run one at a time. */
static double *spent_ms;

/* Reading the clock is a system call, so a task does it seldom, and adds up what it really took. */
static void *in_brief_task(void *argument)
{
	const double start_ms = thread_cpu_ms();
	spin_until(start_ms + task_ms);
	const double took_ms = thread_cpu_ms() - start_ms;
	*spent_ms += took_ms;
	return argument;
}

int main(int argc, char **argv)
{
	spent_ms = mmap(NULL, sizeof *spent_ms, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			-1, 0);
	if (argc != 3 || spent_ms == MAP_FAILED)
		return 2;
	if (!strcmp(argv[1], "orphans"))
		(void)signal(SIGCHLD, SIG_IGN);
	while (*spent_ms < strtod(argv[2], NULL)) {
		task_ms = 0.15 + 0.4 * drand48();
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
