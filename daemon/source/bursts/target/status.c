#include "daemon/source/bursts/target/status.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"

struct path {
	char text[64];
};

static struct path path_of(pid_t pid, pid_t tid, const char *name)
{
	struct path path;
	(void)snprintf(path.text, sizeof path.text, "/proc/%d/task/%d/%s", pid, tid, name);
	return path;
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
	const int answer = sched_getscheduler(tid);
	const int policy = answer & ~SCHED_RESET_ON_FORK;
	return answer >= 0 && policy != SCHED_OTHER && policy != SCHED_BATCH &&
	       policy != SCHED_IDLE;
}

bool op_thread_is_traced(pid_t pid, pid_t tid)
{
	const struct path path = path_of(pid, tid, "status");
	OP_LOCAL(op_buffer) text = { 0 };
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, path.text, 1 << 20, &text);
	return err || !strstr(op_buffer_text(&text), "\nTracerPid:\t0\n");
}

pid_t op_thread_own_id(pid_t pid, pid_t tid)
{
	const struct path path = path_of(pid, tid, "status");
	OP_LOCAL(op_buffer) text = { 0 };
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, path.text, 1 << 20, &text);
	if (err)
		return 0;
	char *at = strstr(op_buffer_text(&text), "\nNSpid:");
	for (at = at ? at + strlen("\nNSpid:") : NULL;
	     at && at[0] == '\t' && at[1] >= '0' && at[1] <= '9';)
		tid = (pid_t)strtol(at, &at, 10);
	return tid;
}

bool op_thread_shares_clocks(pid_t pid, pid_t tid)
{
	const struct path path = path_of(pid, tid, "ns/time");
	struct stat ours;
	struct stat theirs;
	return stat("/proc/self/ns/time", &ours) || /* a kernel without such namespaces */
	       (!stat(path.text, &theirs) && theirs.st_ino == ours.st_ino);
}

uint64_t op_thread_cpu_ns(pid_t pid, pid_t tid)
{
	const struct path path = path_of(pid, tid, "schedstat");
	char line[96];
	return op_file_first_line(path.text, line, sizeof line) ? strtoull(line, NULL, 10) : 0;
}

uint64_t op_process_cpu_ns(pid_t pid)
{
	clockid_t clock;
	return clock_getcpuclockid(pid, &clock) ? 0 : op_clock_ns(clock);
}
