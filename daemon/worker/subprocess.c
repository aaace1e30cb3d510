#include "daemon/worker/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/vec.h"

#define NOBODY 65534

int op_subprocess_start(struct op_subprocess *child, op_spawn_fn *spawn, void *argument)
{
	OP_LOCAL(op_pipe) input = OP_NO_PIPE;
	OP_LOCAL(op_pipe) output = OP_NO_PIPE;
	OP_SCOPED(op_error) err = op_pipe_make(&input, 0);
	if (err || (err = op_pipe_make(&output, 0)))
		return err->errnum;
	const pid_t pid = spawn(argument, input.read_end, output.write_end);
	if (pid < 0)
		return errno ? errno : ECHILD;
	fcntl(input.write_end, F_SETFL, O_NONBLOCK);
	fcntl(output.read_end, F_SETFL, O_NONBLOCK);
	*child = (struct op_subprocess){ .pid = pid,
					 .input = op_move_fd(&input.write_end),
					 .output = op_move_fd(&output.read_end) };
	return 0;
}

static bool becomes_ready(int fd, short events, uint64_t deadline_ns)
{
	for (uint64_t now_ns; (now_ns = op_clock_ns(CLOCK_MONOTONIC)) < deadline_ns;) {
		const struct timespec left = op_timespec_of(deadline_ns - now_ns);
		const int ready =
			ppoll(&(struct pollfd){ .fd = fd, .events = events }, 1, &left, NULL);
		if (ready >= 0 || errno != EINTR)
			return ready > 0;
	}
	return false;
}

bool op_subprocess_write(const struct op_subprocess *child, const void *bytes, size_t size,
			 uint64_t deadline_ns)
{
	for (size_t done = 0; done < size;) {
		const ssize_t put = write(child->input, (const char *)bytes + done, size - done);
		if (put < 0 &&
		    (errno != EAGAIN || !becomes_ready(child->input, POLLOUT, deadline_ns)))
			return false;
		done += (size_t)OP_MAX(put, 0);
	}
	return true;
}

ssize_t op_subprocess_read(const struct op_subprocess *child, void *out, size_t size,
			   uint64_t deadline_ns)
{
	if (!becomes_ready(child->output, POLLIN, deadline_ns))
		return -1;
	const ssize_t got = read(child->output, out, size);
	return OP_MAX(got, 0);
}

int op_subprocess_stop(struct op_subprocess *child, bool may_be_stuck)
{
	int status = -1;
	if (!child->pid)
		return status;
	kill(child->pid, SIGKILL);
	for (unsigned waited_ms = 0; waited_ms < 1000; waited_ms++) {
		const pid_t reaped = waitpid(child->pid, &status, may_be_stuck ? WNOHANG : 0);
		if (reaped > 0 || (reaped < 0 && errno != EINTR))
			break;
		poll(NULL, 0, 1);
	}
	op_close_scoped(&child->input);
	op_close_scoped(&child->output);
	*child = (struct op_subprocess){ 0 };
	return status;
}

struct op_error *op_privileges_drop(void)
{
	if (geteuid() == 0) {
		(void)setgroups(0, NULL); /* a user namespace may forbid it */
		/* EINVAL: a user namespace with no such user, whose root is an ordinary user
		 * outside. ENOSYS: a kernel with no users at all. */
		if ((setgid(NOBODY) || setuid(NOBODY)) && errno != EINVAL && errno != ENOSYS)
			return op_error_sys(errno, "cannot give up root");
	}
	const struct rlimit none = { 0, 0 };
	setrlimit(RLIMIT_NPROC, &none);
	setrlimit(RLIMIT_FSIZE, &none);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
	return NULL;
}
