#include "daemon/source/rings/features.h"

#include <errno.h>
#include <limits.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/base/vec.h"
#include "libop/kernel/procfs.h"

enum {
	USUAL_MAX_RATE_HZ = 100000,
	USUAL_MAX_STACK_DEPTH = 127,
};

/* Whether our own user-mode time can be counted with these additions to the attr. */
static bool accepts(const struct op_perf_kernel *kernel, struct op_perf_attr attr)
{
	attr.type = OP_PERF_TYPE_SOFTWARE;
	attr.flags ^= OP_PERF_DISABLED | OP_PERF_EXCLUDE_KERNEL;
	const int fd = kernel->open(&attr, 0, -1, -1);
	if (fd >= 0)
		kernel->close(fd);
	return fd >= 0;
}

static uint32_t positive_sysctl(const struct op_perf_kernel *kernel, const char *name, long usual)
{
	const long value = op_perf_sysctl(kernel, name, usual);
	return (uint32_t)(value > 0 ? value : usual);
}

bool op_features_may_watch(const struct op_perf_kernel *kernel, pid_t pid, uint32_t cpu)
{
	const struct op_perf_attr attr = { .type = OP_PERF_TYPE_SOFTWARE,
					   .flags = OP_PERF_DISABLED | OP_PERF_EXCLUDE_KERNEL };
	const int fd = kernel->open(&attr, pid, (int)cpu, -1);
	if (fd >= 0)
		kernel->close(fd);
	return fd >= 0 || errno == ESRCH; /* a process can outlive its first thread */
}

uint32_t op_features_max_rate_hz(const struct op_perf_kernel *kernel)
{
	return positive_sysctl(kernel, "perf_event_max_sample_rate", USUAL_MAX_RATE_HZ);
}

/* Each guest holds a reference to the module. One that is built in does not say. */
bool op_features_has_guests(const struct op_perf_kernel *kernel)
{
	static const char *const modules[] = { "kvm_intel", "kvm_amd" };
	for (size_t i = 0; i < OP_COUNT_OF(modules); i++) {
		char path[PATH_MAX];
		char line[32];
		OP_SET_TEXT(path, "%s/sys/module/%s", kernel->root, modules[i]);
		if (access(path, F_OK))
			continue;
		OP_SET_TEXT(path, "%s/sys/module/%s/refcnt", kernel->root, modules[i]);
		if (!op_file_first_line(path, line, sizeof line) || strcmp(line, "0") != 0)
			return true;
	}
	return false;
}

struct op_error *op_features_probe(const struct op_perf_kernel *kernel, pid_t pid, uint32_t cpu,
				   struct op_features *out)
{
	typedef struct op_perf_attr with;
	if (!accepts(kernel, (with){ 0 }))
		return op_perf_refusal(kernel, errno, "TIMER", pid);

	struct timespec resolution = { 0 };
	clock_getres(CLOCK_MONOTONIC, &resolution);
	*out = (struct op_features){
		.kernel_mode = accepts(kernel, (with){ .flags = OP_PERF_EXCLUDE_KERNEL /* off */ }),
		.whole_cpus = op_features_may_watch(kernel, -1, cpu) &&
			      op_features_may_watch(kernel, pid, cpu),
		.dummy_event = accepts(kernel, (with){ .config = OP_PERF_SW_DUMMY }),
		.mmap2 = accepts(kernel, (with){ .flags = OP_PERF_MMAP2 }),
		.comm_exec = accepts(kernel, (with){ .flags = OP_PERF_COMM_EXEC }),
		.monotonic_clock = accepts(
			kernel, (with){ .flags = OP_PERF_USE_CLOCKID, .clockid = CLOCK_MONOTONIC }),
		.user_stacks = accepts(kernel, (with){ .sample_type = OP_PERF_SAMPLE_STACK_USER,
						       .sample_stack_user = 8 }),
		.stack_limit = accepts(kernel, (with){ .sample_max_stack = 1 }),
		.lost_counts = accepts(kernel, (with){ .read_format = OP_PERF_FORMAT_LOST }),
		.kernel_symbols = accepts(kernel, (with){ .flags = OP_PERF_KSYMBOL }),
		.cgroup_ids = accepts(kernel, (with){ .sample_type = OP_PERF_SAMPLE_CGROUP }),
		.cgroup_records = accepts(kernel, (with){ .flags = OP_PERF_CGROUP }) &&
				  !op_procfs_in_namespace(kernel->root, OP_NAMESPACE_CGROUP),
		.max_rate_hz = op_features_max_rate_hz(kernel),
		.max_stack_depth =
			positive_sysctl(kernel, "perf_event_max_stack", USUAL_MAX_STACK_DEPTH),
		.timer_resolution_ns = op_timespec_ns(resolution),
	};
	return NULL;
}
