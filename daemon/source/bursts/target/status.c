#include "daemon/source/bursts/target/status.h"

#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/kernel/procfs.h"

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
	struct op_thread_status status;
	return !op_thread_status_read("", (uint32_t)pid, (uint32_t)tid, &status) || status.traced;
}

pid_t op_thread_own_id(pid_t pid, pid_t tid)
{
	struct op_thread_status status;
	return op_thread_status_read("", (uint32_t)pid, (uint32_t)tid, &status)
		       ? (pid_t)status.inner_tid
		       : 0;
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
