#include "libop/control/protocol.h"

#include <errno.h>
#include <signal.h>

#include "libop/base/file.h"

bool op_pipe_name_of(int fd, struct op_pipe_name *out)
{
	struct stat status;
	if (fstat(fd, &status))
		return false;
	*out = (struct op_pipe_name){ .inode = status.st_ino, .pid = getpid(), .fd = fd };
	return true;
}

int op_pipe_open(const struct op_pipe_name *name, uid_t owner)
{
	/* By now the number may stand for any file, and merely opening a device can harm it. */
	char path[64];
	(void)snprintf(path, sizeof path, "/proc/%d/fd/%d", name->pid, name->fd);
	OP_AUTO_CLOSE int handle = open(path, O_PATH | O_CLOEXEC);
	struct stat status;
	if (handle < 0 || fstat(handle, &status))
		return -1;
	if (!S_ISFIFO(status.st_mode) || status.st_ino != name->inode || status.st_uid != owner) {
		errno = ENOENT;
		return -1;
	}
	return op_file_reopen(handle, O_WRONLY);
}

bool op_pipe_send(int fd, const void *message, size_t size)
{
	sigset_t broken_pipe, before;
	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
	const bool sent = write(fd, message, size) == (ssize_t)size;
	const int failure = errno;
	if (!sent && failure == EPIPE)
		sigtimedwait(&broken_pipe, NULL, &(struct timespec){ 0 });
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = failure;
	return sent;
}
