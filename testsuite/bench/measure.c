/* measure FILE COMMAND...: appends the command's CPU seconds, with those of the children that it
 * waited for, its peak resident KiB and its wall-clock seconds to FILE. SIGINT is passed on.
 * SIGUSR1 prints "mark" and the same so far, with the size that it has now. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Fields of /proc/PID/stat. */
enum {
	CHILDREN_USER = 16,
	CHILDREN_SYSTEM = 17,
	RESIDENT_PAGES = 24
};

static double now(clockid_t clock)
{
	struct timespec time = { 0 };
	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double seconds(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static long stat_field(pid_t pid, int field)
{
	char text[1024];
	(void)snprintf(text, sizeof text, "/proc/%d/stat", pid);
	FILE *file = fopen(text, "re");
	if (!file)
		return 0;
	const char *at = fgets(text, sizeof text, file) ? strrchr(text, ')') : NULL;
	(void)fclose(file);
	for (int i = 2; at && i < field; i++)
		at = strchr(at + 1, ' ');
	return at ? strtol(at, NULL, 10) : 0;
}

static void mark(pid_t child, double started)
{
	clockid_t clock;
	if (clock_getcpuclockid(child, &clock))
		return;
	const long ticks = stat_field(child, CHILDREN_USER) + stat_field(child, CHILDREN_SYSTEM);
	printf("mark %f %ld %f\n", now(clock) + (double)ticks / (double)sysconf(_SC_CLK_TCK),
	       stat_field(child, RESIDENT_PAGES) * (sysconf(_SC_PAGESIZE) / 1024),
	       now(CLOCK_MONOTONIC) - started);
	(void)fflush(stdout);
}

int main(int argc, char **argv)
{
	FILE *results = argc > 2 ? fopen(argv[1], "ae") : NULL;
	if (!results)
		return 2;
	sigset_t awaited, before;
	sigemptyset(&awaited);
	sigaddset(&awaited, SIGINT);
	sigaddset(&awaited, SIGUSR1);
	sigaddset(&awaited, SIGCHLD);
	sigprocmask(SIG_BLOCK, &awaited, &before);
	(void)signal(SIGINT, SIG_DFL); /* a shell's background job ignores it */

	const double started = now(CLOCK_MONOTONIC);
	const pid_t child = fork();
	if (!child) {
		sigprocmask(SIG_SETMASK, &before, NULL);
		execvp(argv[2], argv + 2);
		_exit(127);
	}
	int status = 0;
	struct rusage usage = { 0 };
	while (!wait4(child, &status, WNOHANG, &usage)) {
		const int number = sigwaitinfo(&awaited, NULL);
		if (number == SIGINT)
			kill(child, number);
		if (number == SIGUSR1)
			mark(child, started);
	}
	(void)fprintf(results, "%f %ld %f\n", seconds(usage.ru_utime) + seconds(usage.ru_stime),
		      usage.ru_maxrss, now(CLOCK_MONOTONIC) - started);
	return fclose(results) || (WIFEXITED(status) && WEXITSTATUS(status));
}
