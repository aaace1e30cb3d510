/* The system calls behind perf events, as a table of functions, so that a test can stand in for
 * hardware that we cannot have. Programs pass op_perf_real_kernel. Each function returns what
 * the real call does: -1 (NULL for `map`) and errno on failure. */
#pragma once

#include <sys/types.h>

#include "libop/base/error.h"
#include "libop/perf/abi.h"

struct op_perf_kernel {
	const char *root; /* what /sys and /proc are under: "" on a real machine */

	/* The descriptor closes on exec. attr->size is filled in for the caller. */
	int (*open)(const struct op_perf_attr *attr, pid_t pid, int cpu, int group_fd);
	int (*ioctl)(int fd, unsigned long request, unsigned long argument);
	ssize_t (*read)(int fd, void *out, size_t size);
	int (*close)(int fd);
	void *(*map)(int fd, size_t size);
	int (*unmap)(void *map, size_t size);

	/* For how long the machine has been suspended since it booted. */
	uint64_t (*suspended_ns)(void);
};

extern const struct op_perf_kernel op_perf_real_kernel;

/* As the real kernel's `open`, for the tasks in and below the cgroup whose directory is open. */
int op_perf_open_in_cgroup(const struct op_perf_attr *attr, int cgroup_fd, int cpu, int group_fd);

/* /proc/sys/kernel/NAME as a number, or `absent`. */
long op_perf_sysctl(const struct op_perf_kernel *kernel, const char *name, long absent);

/* Raises the limit on open files as far as this process may. */
void op_perf_raise_file_limit(void);

/* Why `open` failed with errnum for the event called `name`, and the command that lifts the limit,
 * if it was one. pid is -1 for a whole CPU. */
__attribute__((returns_nonnull)) struct op_error *
op_perf_refusal(const struct op_perf_kernel *kernel, int errnum, const char *name, pid_t pid);
