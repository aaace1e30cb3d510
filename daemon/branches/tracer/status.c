#include "daemon/branches/tracer/status.h"

#include <ctype.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "libop/base/file.h"

#define IGNORED_BY_DEFAULT                                                          \
	(OP_SIGNAL_BIT(SIGURG) | OP_SIGNAL_BIT(SIGWINCH) | OP_SIGNAL_BIT(SIGCHLD) | \
	 OP_SIGNAL_BIT(SIGCONT))

/* rt_sigtimedwait in a 32-bit thread. No call that a 64-bit one sleeps in has these numbers. */
enum {
	NARROW_SIGNAL_WAIT = 177,
	NARROW_SIGNAL_WAIT_TIME64 = 421,
};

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

/* "number, six arguments, sp, pc" */
bool op_thread_call_read(pid_t pid, pid_t tid, struct op_system_call *out)
{
	char path[64];
	char line[256];
	(void)snprintf(path, sizeof path, "/proc/%d/task/%d/syscall", pid, tid);
	if (!op_file_first_line(path, line, sizeof line) || !isdigit((unsigned char)*line))
		return false;
	char *at = line;
	out->number = strtoull(at, &at, 10);
	for (size_t i = 0; i < OP_COUNT_OF(out->arguments); i++)
		out->arguments[i] = strtoull(at, &at, 16);
	out->sp = strtoull(at, &at, 16);
	out->pc = strtoull(at, &at, 16);
	out->known = true;
	return true;
}

uint64_t op_thread_awaited_signals(pid_t pid, pid_t tid)
{
	struct op_system_call call = { 0 };
	if (!op_thread_call_read(pid, tid, &call) ||
	    (call.number != SYS_rt_sigtimedwait && call.number != NARROW_SIGNAL_WAIT &&
	     call.number != NARROW_SIGNAL_WAIT_TIME64))
		return 0;
	uint32_t set = 0;
	return op_thread_memory_read(tid, call.arguments[0], &set, sizeof set) ? set : 0;
}

bool op_thread_memory_read(pid_t tid, uint64_t address, void *out, size_t size)
{
	const struct iovec here = { out, size };
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process */
	const struct iovec there = { (void *)(uintptr_t)address, size };
	return process_vm_readv(tid, &here, 1, &there, 1, 0) == (ssize_t)size;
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
