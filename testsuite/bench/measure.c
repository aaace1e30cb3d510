/* measure FILE COMMAND...: appends the command's CPU seconds, with those of the children that it
 * waited for, its peak resident KiB and its wall-clock seconds to FILE. SIGINT is passed on. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile pid_t child;

static void pass_on(int number)
{
	kill(child, number);
}

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double seconds(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
	FILE *results = argc > 2 ? fopen(argv[1], "ae") : NULL;
	if (!results)
		return 2;
	(void)signal(SIGINT, pass_on);
	const double started = now();
	child = fork();
	if (!child) {
		execvp(argv[2], argv + 2);
		_exit(127);
	}
	int status;
	struct rusage usage;
	if (wait4(child, &status, 0, &usage) != child)
		return 2;
	(void)fprintf(results, "%f %ld %f\n", seconds(usage.ru_utime) + seconds(usage.ru_stime),
		      usage.ru_maxrss, now() - started);
	return fclose(results) || (WIFEXITED(status) && WEXITSTATUS(status));
}
