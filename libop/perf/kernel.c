#include "libop/perf/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"

enum {
	OPEN_FLAG_PID_CGROUP = 4,
	OPEN_FLAG_CLOEXEC = 8,
	NO_SYSCTL = INT_MIN,
	MOST_FILES = 1 << 20, /* the default of fs.nr_open */
};

static int open_with_flags(const struct op_perf_attr *attr, pid_t pid, int cpu, int group_fd,
			   unsigned long flags)
{
	struct op_perf_attr sized = *attr;
	sized.size = sizeof sized;
	int fd = (int)syscall(SYS_perf_event_open, &sized, pid, cpu, group_fd,
			      flags | OPEN_FLAG_CLOEXEC);
	if (fd >= 0 || errno != EINVAL)
		return fd;

	/* The flag came with Linux 3.14. */
	fd = (int)syscall(SYS_perf_event_open, &sized, pid, cpu, group_fd, flags);
	if (fd >= 0)
		(void)fcntl(fd, F_SETFD, FD_CLOEXEC);
	return fd;
}

static int real_open(const struct op_perf_attr *attr, pid_t pid, int cpu, int group_fd)
{
	return open_with_flags(attr, pid, cpu, group_fd, 0);
}

int op_perf_open_in_cgroup(const struct op_perf_attr *attr, int cgroup_fd, int cpu, int group_fd)
{
	return open_with_flags(attr, cgroup_fd, cpu, group_fd, OPEN_FLAG_PID_CGROUP);
}

static int real_ioctl(int fd, unsigned long request, unsigned long argument)
{
	/* Not ioctl(), whose request has one type in glibc and another in musl. */
	return (int)syscall(SYS_ioctl, fd, request, argument);
}

static void *real_map(int fd, size_t size)
{
	/* Writable, or the kernel would overwrite what we have not read. */
	void *map = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return map == MAP_FAILED ? NULL : map;
}

static uint64_t real_suspended_ns(void)
{
	const uint64_t awake_ns = op_clock_ns(CLOCK_MONOTONIC);
	const uint64_t total_ns = op_clock_ns(CLOCK_BOOTTIME);
	return total_ns > awake_ns ? total_ns - awake_ns : 0;
}

const struct op_perf_kernel op_perf_real_kernel = {
	.root = "",
	.open = real_open,
	.ioctl = real_ioctl,
	.read = read,
	.close = close,
	.map = real_map,
	.unmap = munmap,
	.suspended_ns = real_suspended_ns,
};

long op_perf_sysctl(const struct op_perf_kernel *kernel, const char *name, long absent)
{
	char path[PATH_MAX];
	char line[32];
	(void)snprintf(path, sizeof path, "%s/proc/sys/kernel/%s", kernel->root, name);
	if (!op_file_first_line(path, line, sizeof line))
		return absent;
	char *end;
	const long value = strtol(line, &end, 10);
	return end == line ? absent : value;
}

void op_perf_raise_file_limit(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_cur >= MOST_FILES)
		return;
	const struct rlimit privileged = { MOST_FILES, MOST_FILES };
	if (limit.rlim_max < MOST_FILES && !setrlimit(RLIMIT_NOFILE, &privileged))
		return;
	limit.rlim_cur = limit.rlim_max < MOST_FILES ? limit.rlim_max : MOST_FILES;
	(void)setrlimit(RLIMIT_NOFILE, &limit);
}

static struct op_error *explain_denial(const struct op_perf_kernel *kernel, struct op_error *err,
				       pid_t pid)
{
	const long paranoid = op_perf_sysctl(kernel, "perf_event_paranoid", NO_SYSCTL);
	const long needed = pid < 0 ? 0 : 2;
	if (paranoid > needed)
		return op_error_suggest(
			err,
			"kernel.perf_event_paranoid is %ld: run as root, or run "
			"`sysctl kernel.perf_event_paranoid=%ld`%s",
			paranoid, needed,
			pid < 0 && paranoid <= 2 ? ", or profile one program with operf" : "");
	if (pid > 0)
		return op_error_suggest(err,
					"process %d may be another user's or set-uid, or the event "
					"may need kernel mode: run as root",
					(int)pid);
	return op_error_suggest(err, "a seccomp filter or security module may forbid "
				     "perf_event_open: in a container, add CAP_PERFMON");
}

struct op_error *op_perf_refusal(const struct op_perf_kernel *kernel, int errnum, const char *name,
				 pid_t pid)
{
	struct op_error *err = op_error_sys(errnum, "cannot open event %s", name);
	switch (errnum) {
	case ENOSYS:
		if (op_perf_sysctl(kernel, "perf_event_paranoid", NO_SYSCTL) == NO_SYSCTL)
			return op_error_suggest(err, "build the kernel with CONFIG_PERF_EVENTS=y");
		return op_error_suggest(err, "a sandbox or emulator hides perf_event_open: run "
					     "outside it");
	case EACCES:
	case EPERM:
		return explain_denial(kernel, err, pid);
	case EMFILE:
		return op_error_suggest(err, "each thread needs descriptors on each CPU: raise the "
					     "limit with `ulimit -n 65536`");
	case ENFILE:
		return op_error_suggest(err, "raise the limit with `sysctl fs.file-max=1000000`");
	case EBUSY:
		return op_error_suggest(err, "another program holds the counters: stop it, or use "
					     "--event=TIMER");
	case ESRCH:
		return op_error_suggest(err, "there is no process %d: see `ps`", (int)pid);
	case ENOENT:
	case ENODEV:
	case EOPNOTSUPP:
	case EINVAL:
		return op_error_suggest(err, "the kernel does not offer it on this machine: see "
					     "`opcontrol --doctor`, or use --event=TIMER");
	default:
		return err;
	}
}
