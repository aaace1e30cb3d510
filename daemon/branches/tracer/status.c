#include "daemon/branches/tracer/status.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "libop/base/file.h"

#define IGNORED_BY_DEFAULT                                                          \
	(OP_SIGNAL_BIT(SIGURG) | OP_SIGNAL_BIT(SIGWINCH) | OP_SIGNAL_BIT(SIGCHLD) | \
	 OP_SIGNAL_BIT(SIGCONT))

static const char *field(const struct op_buffer *text, const char *name)
{
	const char *line = strstr(op_buffer_text(text), name);
	return line ? line + strlen(name) : "";
}

static uint64_t number(const struct op_buffer *text, const char *name, int base)
{
	return strtoull(field(text, name), NULL, base);
}

bool op_thread_status_read(pid_t pid, pid_t tid, struct op_thread_status *out)
{
	char path[64];
	(void)snprintf(path, sizeof path, "/proc/%d/task/%d/status", pid, tid);
	OP_LOCAL(op_buffer) text = { 0 };
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, path, 1 << 20, &text);
	if (err)
		return false;
	const uint64_t caught = number(&text, "\nSigCgt:", 16);
	*out = (struct op_thread_status){
		.state = *field(&text, "\nState:\t"),
		.traced = number(&text, "\nTracerPid:", 10),
		.threads = number(&text, "\nThreads:", 10),
		.sleeps = number(&text, "\nvoluntary_ctxt_switches:", 10),
		.caught = caught,
		.blocked = number(&text, "\nSigBlk:", 16),
		.ignored = number(&text, "\nSigIgn:", 16) | (IGNORED_BY_DEFAULT & ~caught),
		.pending = number(&text, "\nSigPnd:", 16) | number(&text, "\nShdPnd:", 16),
	};
	return true;
}

bool op_thread_is_real_time(pid_t tid)
{
	const int policy = sched_getscheduler(tid) & ~SCHED_RESET_ON_FORK;
	return policy != SCHED_OTHER && policy != SCHED_BATCH && policy != SCHED_IDLE;
}

bool op_thread_has_children(pid_t pid, pid_t tid)
{
	char path[64];
	char children[2];
	(void)snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, tid);
	return !op_file_first_line(path, children, sizeof children) || *children;
}
