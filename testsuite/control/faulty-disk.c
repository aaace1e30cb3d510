/* For LD_PRELOAD, to stand in for disks and file systems that a test machine lacks.
 *
 *   STALL_WHILE=FILE   a sync does not return while that file exists; FILE.reached shows that one
 * waits NO_FLOCK=1         flock() is not supported */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's is reserved */
int fdatasync(int fd)
{
	const char *gate = getenv("STALL_WHILE");
	if (gate && !access(gate, F_OK)) {
		char reached[PATH_MAX];
		(void)snprintf(reached, sizeof reached, "%s.reached", gate);
		close(creat(reached, 0600));
		while (!access(gate, F_OK))
			usleep(20000);
	}
	return (int)syscall(SYS_fdatasync, fd);
}

int flock(int fd, int operation)
{
	if (!getenv("NO_FLOCK"))
		return (int)syscall(SYS_flock, fd, operation);
	errno = ENOSYS;
	return -1;
}
