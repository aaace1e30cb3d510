#include "daemon/oprofiled/detach.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/wait.h>

#include "libop/base/cli.h"
#include "libop/base/file.h"

static int wait_for_child(pid_t child, int ready_fd)
{
	char byte;
	if (read(ready_fd, &byte, 1) == 1)
		return EXIT_SUCCESS;
	int status = 0;
	if (waitpid(child, &status, 0) == child && WIFSIGNALED(status))
		op_cli_say("oprofiled error: ended while starting: %s",
			   strsignal(WTERMSIG(status)));
	return EXIT_FAILURE;
}

struct op_error *op_detach_begin(int *parent_fd)
{
	/* A script's pipes and locks would otherwise stay open for as long as the daemon lives. */
	op_file_close_above(STDERR_FILENO);
	OP_LOCAL(op_pipe) ready = OP_NO_PIPE;
	OP_TRY(op_pipe_make(&ready, 0));
	const pid_t child = fork();
	if (child < 0)
		return op_error_sys(errno, "cannot start a process");
	if (child) {
		close(ready.write_end);
		_exit(wait_for_child(child, ready.read_end));
	}
	setsid();
	*parent_fd = op_move_fd(&ready.write_end);
	return NULL;
}

void op_detach_finish(int parent_fd)
{
	(void)fflush(stdout);
	clearerr(stdout);
	OP_AUTO_CLOSE int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (null_fd < 0) /* a bare root file system; any file that takes no writes will do */
		null_fd = open("/", O_RDONLY | O_CLOEXEC);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null_fd, fd);
	const ssize_t put = write(parent_fd, "", 1);
	(void)put; /* the parent may have been interrupted */
	close(parent_fd);
}
