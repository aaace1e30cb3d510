#include "libop/control/client.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/terminal.h"
#include "libop/control/session_dir.h"
#include "libop/control/setup.h"
#include "libop/kernel/procfs.h"

#define TICK_MS 20
#define CHECK_INTERVAL_NS OP_SECOND_NS
#define DISK_TIMEOUT_NS (60 * OP_SECOND_NS)
#define TIMEOUT_NS (15 * OP_SECOND_NS)
#define STOPPED_TIMEOUT_NS (2 * OP_SECOND_NS)

struct call {
	const char *session_dir;
	int control_fd;
	pid_t pid;
	uint64_t timeout_ns;  /* for a daemon that makes no progress */
	uint64_t progress_ns; /* when it last made some */
	uint64_t checked_ns;
	uint64_t writer_switches; /* as last seen */
};

static int open_control(const char *session_dir)
{
	OP_AUTO_FREE char *path = op_text_format("%s/" OP_CONTROL_FILE, session_dir);
	struct stat status;
	if (!path || lstat(path, &status) || !S_ISREG(status.st_mode))
		return -1;
	return open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
}

static bool find_daemon_lock(int control_fd, struct flock *lock)
{
	*lock = OP_CONTROL_LOCK(F_RDLCK, OP_DAEMON_LOCK_BASE, 0);
	return control_fd >= 0 && !fcntl(control_fd, F_GETLK, lock) && lock->l_type == F_WRLCK &&
	       lock->l_start >= OP_DAEMON_LOCK_BASE;
}

bool op_control_is_live(const char *session_dir, pid_t *pid)
{
	OP_AUTO_CLOSE int fd = open_control(session_dir);
	struct flock lock;
	if (!find_daemon_lock(fd, &lock))
		return false;
	*pid = OP_MAX(lock.l_pid, 0);
	return true;
}

bool op_process_is_stopped(pid_t pid)
{
	struct op_process_stat stat;
	return op_process_stat_read("", (uint32_t)pid, &stat) && stat.stopped;
}

/* The daemon's writer is making progress if it is running, or has left a CPU since we last looked,
 * which it does for each write or sync that it waits for. */
static struct op_error *watch_writer(void *argument, uint32_t tid)
{
	struct call *call = argument;
	struct op_thread_status thread;
	if (!op_thread_status_read("", (uint32_t)call->pid, tid, &thread) ||
	    strcmp(thread.name, OP_WRITER_THREAD_NAME) != 0)
		return NULL;
	if (thread.state == 'R' || thread.context_switches != call->writer_switches)
		call->progress_ns = call->checked_ns;
	call->writer_switches = thread.context_switches;
	return NULL;
}

static struct op_error *check_progress(struct call *call)
{
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (now_ns - call->checked_ns < CHECK_INTERVAL_NS)
		return NULL;
	call->checked_ns = now_ns;
	char tasks[32];
	OP_SET_TEXT(tasks, "/proc/%d/task", call->pid);
	op_error_free(op_procfs_each_id(tasks, watch_writer, call));

	const uint64_t waited_ns = now_ns - call->progress_ns;
	if (waited_ns >= STOPPED_TIMEOUT_NS && op_process_is_stopped(call->pid))
		return op_error_suggest(
			op_error_new("the daemon (pid %d) is stopped by a signal", call->pid),
			"let it go on with kill -CONT %d", call->pid);
	if (waited_ns > call->timeout_ns)
		return op_error_suggest(
			op_error_new("the daemon (pid %d) has made no progress in %" PRIu64
				     " s, and is left with its samples",
				     call->pid, call->timeout_ns / OP_SECOND_NS),
			"see whether it or the disk of %s is frozen, and ask again; kill -KILL %d "
			"would lose what it has not written",
			call->session_dir, call->pid);
	return NULL;
}

static struct op_error *request_dump_by_lock(struct call *call, struct op_answer *out)
{
	struct flock lock;
	if (!find_daemon_lock(call->control_fd, &lock))
		return NULL;
	/* The end of the first dump that has not yet begun. */
	const off_t wanted_step = ((lock.l_start - OP_DAEMON_LOCK_BASE) / 2 + 3) & ~(off_t)1;
	struct flock request = OP_CONTROL_LOCK(F_RDLCK, OP_DUMP_REQUEST_BYTE, 1);
	if (fcntl(call->control_fd, F_SETLK, &request))
		return op_error_sys(errno, "cannot lock %s/" OP_CONTROL_FILE, call->session_dir);

	while (find_daemon_lock(call->control_fd, &lock)) {
		const off_t count = lock.l_start - OP_DAEMON_LOCK_BASE;
		out->answered = count / 2 >= wanted_step;
		if (out->answered)
			return count % 2 ? op_error_suggest(
						   op_error_new("the daemon cannot write to %s",
								call->session_dir),
						   "as root, see opcontrol --status")
					 : NULL;
		OP_TRY(check_progress(call));
		poll(NULL, 0, TICK_MS);
	}
	return NULL;
}

/* Sets *pipe_fd, or leaves it at -1 if the daemon is ending. */
static struct op_error *open_request_pipe(const struct call *call, int *pipe_fd)
{
	char text[96] = "";
	struct stat status;
	if (fstat(call->control_fd, &status) || read(call->control_fd, text, sizeof text - 1) < 0)
		return op_error_sys(errno, "cannot read %s/" OP_CONTROL_FILE, call->session_dir);
	int version;
	struct op_pipe_name name;
	if (sscanf(text, "%9d %9" SCNd32 " %9" SCNd32 " %19" SCNu64, &version, &name.pid, &name.fd,
		   &name.inode) != 4 ||
	    version != OP_PROTOCOL_VERSION)
		return op_error_suggest(
			op_error_new("the daemon (pid %d) is of another version", call->pid),
			"send it SIGTERM, and start again");
	if (name.pid != call->pid)
		return op_error_suggest(
			op_error_new(
				"the daemon of %s runs in another container or on another machine",
				call->session_dir),
			"run opcontrol there");
	if (geteuid() != status.st_uid)
		return op_error_suggest(
			op_error_new("the profiler (pid %d) belongs to another user", call->pid),
			"run this as that user");
	*pipe_fd = op_pipe_open(&name, status.st_uid);
	const int failure = errno;
	/* The kernel also says EACCES of a process that is part-way through ending. */
	if (*pipe_fd >= 0 || failure == ENOENT || failure == ESRCH)
		return NULL;
	return op_error_suggest(
		op_error_sys(failure, "cannot reach the daemon through /proc/%d/fd", call->pid),
		"run this with all the privileges that the daemon has");
}

static struct op_error *error_in(struct op_reply *reply)
{
	reply->cause[sizeof reply->cause - 1] = '\0';
	reply->remedy[sizeof reply->remedy - 1] = '\0';
	reply->remarks[sizeof reply->remarks - 1] = '\0';
	const struct op_error sent = { .errnum = reply->errnum,
				       .cause = reply->cause,
				       .remedy = *reply->remedy ? reply->remedy : NULL };
	return *reply->cause ? op_error_copy(&sent) : NULL;
}

/* Waits for the reply or for the daemon's end, which is all that can come if pipe_fd is -1. */
static struct op_error *exchange(struct call *call, int pipe_fd, struct op_request *request,
				 struct op_answer *out)
{
	OP_LOCAL(op_pipe) replies = OP_NO_PIPE;
	OP_TRY(op_pipe_make(&replies, O_NONBLOCK));
	if (!op_pipe_name_of(replies.write_end, &request->reply_to))
		return op_error_sys(errno, "cannot name a pipe");

	const uint64_t start_ns = op_clock_ns(CLOCK_MONOTONIC);
	for (bool sent = false;;) {
		sent = sent || op_pipe_send(pipe_fd, request, sizeof *request);
		poll(&(struct pollfd){ .fd = replies.read_end, .events = POLLIN }, 1, TICK_MS);
		struct flock lock;
		const bool live = find_daemon_lock(call->control_fd, &lock);
		out->answered =
			read(replies.read_end, &out->reply, sizeof out->reply) == sizeof out->reply;
		if (out->answered)
			return error_in(&out->reply);
		if (!live)
			return NULL;
		int unread = 0;
		if (op_clock_ns(CLOCK_MONOTONIC) - start_ns > STOPPED_TIMEOUT_NS &&
		    !ioctl(pipe_fd, FIONREAD, &unread) && unread)
			out->stalled = true;
		OP_TRY(check_progress(call));
	}
}

/* Whether the daemon's lock goes within a moment. */
static bool is_ending(const struct call *call)
{
	struct flock lock;
	for (int waited_ms = 0; waited_ms < 1000; waited_ms += TICK_MS) {
		if (!find_daemon_lock(call->control_fd, &lock))
			return true;
		poll(NULL, 0, TICK_MS);
	}
	return false;
}

struct op_error *op_control_ask(const char *session_dir, enum op_verb verb, const char *name,
				struct op_answer *out)
{
	*out = (struct op_answer){ 0 };
	OP_AUTO_CLOSE int control_fd = open_control(session_dir);
	struct flock lock;
	if (!find_daemon_lock(control_fd, &lock))
		return NULL;
	op_progress_step("Waiting for the daemon");
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	struct call call = { .session_dir = session_dir,
			     .control_fd = control_fd,
			     .pid = lock.l_pid,
			     .progress_ns = now_ns,
			     .checked_ns = now_ns,
			     .timeout_ns = verb == OP_VERB_STATUS ? TIMEOUT_NS : DISK_TIMEOUT_NS };

	OP_AUTO_CLOSE int pipe_fd = -1;
	OP_SCOPED(op_error) refusal = open_request_pipe(&call, &pipe_fd);
	if (pipe_fd < 0 && verb == OP_VERB_DUMP)
		return request_dump_by_lock(&call, out);
	if (refusal)
		return is_ending(&call) ? NULL : OP_MOVE(refusal);

	out->pid = call.pid;
	struct op_request request = { .verb = verb };
	(void)snprintf(request.name, sizeof request.name, "%s", name ? name : "");
	return exchange(&call, pipe_fd, &request, out);
}

struct op_error *op_control_refresh(const char *session_dir)
{
	struct op_answer answer;
	return op_control_ask(session_dir, OP_VERB_DUMP, NULL, &answer);
}

struct op_error *op_control_session_dir(char **out)
{
	OP_LOCAL(op_settings) settings = { 0 };
	OP_LOCAL(op_strings) warnings = { 0 };
	OP_TRY(op_setup_load(OP_SETUP_LIVE, &settings, &warnings));
	*out = OP_MOVE(settings.session_dir);
	return NULL;
}
