#include "daemon/worker/subprocess.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "daemon/worker/privileges.h"
#include "daemon/worker/spawner.h"
#include "libop/base/clock.h"
#include "libop/base/vec.h"

enum {
	MOST_CHILD_BYTES = 512 << 20
};

struct op_error *op_subprocess_settle(const char *name)
{
	prctl(PR_SET_NAME, name, 0, 0, 0);
#ifndef __SANITIZE_ADDRESS__ /* which reserves terabytes */
	const struct rlimit memory = { MOST_CHILD_BYTES, MOST_CHILD_BYTES };
	setrlimit(RLIMIT_AS, &memory);
#endif
	OP_TRY(op_privileges_drop());
	/* After the change of user, which clears it. The parent is the thread that started the
	 * spawner, and a crew's threads last as long as the recorder. */
	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	return NULL;
}

static bool becomes_ready(int fd, short events, uint64_t deadline_ns)
{
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	struct pollfd polled = { .fd = fd, .events = events };
	return now_ns < deadline_ns &&
	       poll(&polled, 1, (int)((deadline_ns - now_ns) / OP_MILLISECOND_NS)) != 0;
}

static bool send_request(int fd, const struct op_buffer *request, uint64_t deadline_ns)
{
	fcntl(fd, F_SETFL, O_NONBLOCK);
	for (size_t done = 0; done < request->size;) {
		const ssize_t put = write(fd, request->bytes + done, request->size - done);
		if (put < 0 && (errno != EAGAIN || !becomes_ready(fd, POLLOUT, deadline_ns)))
			return false;
		done += (size_t)OP_MAX(put, 0);
	}
	return true;
}

static bool receive_answer(int fd, size_t limit, uint64_t deadline_ns, struct op_buffer *answer)
{
	while (!answer->failed && answer->size <= limit && becomes_ready(fd, POLLIN, deadline_ns)) {
		uint8_t bytes[4096];
		const ssize_t got = read(fd, bytes, sizeof bytes);
		if (got <= 0)
			return got == 0;
		op_buffer_append(answer, bytes, (size_t)got);
	}
	return false;
}

bool op_subprocess_run(const struct op_subprocess *call, const struct op_buffer *request,
		       struct op_buffer *answer)
{
	int down[2], up[2];
	if (request->failed || pipe2(down, O_CLOEXEC))
		return false;
	OP_AUTO_CLOSE int requests = down[1];
	if (pipe2(up, O_CLOEXEC)) {
		close(down[0]);
		return false;
	}
	OP_AUTO_CLOSE int answers = up[0];
	const pid_t pid = op_spawner_start(down[0], up[1], call->file);
	close(down[0]);
	close(up[1]);
	if (pid < 0)
		return false;
	/* It works for this thread, and has the priority of whichever one started the spawner. */
	(void)setpriority(PRIO_PROCESS, (id_t)pid, getpriority(PRIO_PROCESS, 0));

	const uint64_t deadline_ns = op_clock_ns(CLOCK_MONOTONIC) + call->seconds * OP_SECOND_NS;
	bool answered = send_request(requests, request, deadline_ns);
	close(op_move_fd(&requests));
	answered =
		answered && receive_answer(answers, call->most_answer_bytes, deadline_ns, answer);

	/* A child closes its answer by ending, and then the signal changes nothing. One that is
	 * stuck in the kernel is not waited for. */
	kill(pid, SIGKILL);
	int status = -1;
	for (unsigned tries = 0; tries < 1000 && !waitpid(pid, &status, answered ? 0 : WNOHANG);
	     tries++)
		poll(NULL, 0, 1);
	return answered && status == 0;
}
