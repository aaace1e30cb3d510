/* A tiny JIT compiler for x86-64, in the ways that could cost generated code its name.
 *
 *	lasting STEP...
 *
 *	anon, shared, private, unlinked   makes the code: in anonymous memory, a memfd or a deleted
 *file map NAME                          names it in this process's perf map, and prints the path
 *	run MS                            runs it
 *	fork                              goes on in a child; the parent waits
 *	daemon                            the same, but the parent ends
 *	user UID                          gives up root
 *	shell COMMAND                     runs a shell command */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testsuite/workloads/spin.h"

/* Makes a frame, and counts down from its argument. */
static const char text[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
static void (*code)(long count);

static void make_code(const char *kind)
{
	if (!strcmp(kind, "anon")) {
		code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		memcpy((void *)code, text, sizeof text);
		return;
	}
	const int fd = strcmp(kind, "unlinked") ? memfd_create("code", 0)
						: open(".", O_TMPFILE | O_RDWR, 0700);
	if (pwrite(fd, text, sizeof text, 8192) != sizeof text)
		abort();
	code = mmap(NULL, 4096, PROT_READ | PROT_EXEC,
		    strcmp(kind, "private") ? MAP_SHARED : MAP_PRIVATE, fd, 8192);
}

static void write_map(const char *name)
{
	char path[64];
	(void)snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "w");
	if (!map || fprintf(map, "%p %zx %s\n", (void *)code, sizeof text, name) < 0 || fflush(map))
		abort();
	puts(path);
	(void)fflush(stdout);
}

static __attribute__((noinline)) void run(double ms)
{
	for (const double end = thread_cpu_ms() + ms; thread_cpu_ms() < end;)
		code(500000);
}

int main(int argc, char **argv)
{
	for (char **step = argv + 1; step < argv + argc; step++) {
		if (!strcmp(*step, "map")) {
			write_map(*++step);
		} else if (!strcmp(*step, "run")) {
			run(strtod(*++step, NULL));
		} else if (!strcmp(*step, "fork") || !strcmp(*step, "daemon")) {
			if (fork())
				return **step == 'f' && wait(NULL) < 0;
		} else if (!strcmp(*step, "user")) {
			if (setuid((uid_t)strtoul(*++step, NULL, 10)))
				abort();
		} else if (!strcmp(*step, "shell")) {
			if (system(*++step)) /* NOLINT(cert-env33-c) */
				abort();
		} else {
			make_code(*step);
		}
	}
	return 0;
}
