/* family MS [FILE]: spends MS of CPU time in each of a child, a thread, a library and the first
 * thread. With FILE, it makes that file, and goes on until it is removed. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

void in_library(double end_ms);

static double each_ms;
static const char *file;

static int goes_on(void)
{
	usleep(file ? 2000 : 0);
	return file && !access(file, F_OK);
}

static __attribute__((noinline)) void in_child(void)
{
	do
		spin_for(each_ms);
	while (goes_on());
}

static __attribute__((noinline)) void *in_thread(void *unused)
{
	do
		spin_for(each_ms);
	while (goes_on());
	return unused;
}

static __attribute__((noinline)) void in_program(void)
{
	do {
		spin_for(each_ms);
		in_library(thread_cpu_ms() + each_ms);
	} while (goes_on());
}

int main(int argc, char **argv)
{
	each_ms = argc > 1 ? strtod(argv[1], NULL) : 10;
	file = argc > 2 ? argv[2] : NULL;
	if (file)
		close(creat(file, 0600));
	if (!fork()) {
		in_child();
		_exit(0);
	}
	pthread_t thread;
	if (pthread_create(&thread, NULL, in_thread, NULL))
		return 1;
	in_program();
	pthread_join(thread, NULL);
	return wait(NULL) < 0;
}
