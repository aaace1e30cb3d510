/* Chooses the samples of one cgroup and of those below it. Where the cgroup's hierarchy has the
 * perf_event controller, the kernel runs an event only while one of its tasks does. Elsewhere the
 * events watch whole CPUs, and we keep the samples of the processes that the cgroup lists, and of
 * their new children. Either way the tracking event watches every process, since any may enter. */
#include "daemon/source/rings/state.h"

#include <fcntl.h>

#include "daemon/task/cgroup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

/* Shorter than the time between two reads of the rings, so that each begins with a new list. */
#define LIST_INTERVAL_NS (50 * OP_MILLISECOND_NS)

static int open_directory(const struct op_sampler *sampler)
{
	return open(sampler->request.cgroup, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

struct op_error *op_cgroup_target_open(struct op_sampler *sampler)
{
	OP_AUTO_CLOSE int directory_fd = open_directory(sampler);
	if (directory_fd < 0)
		return op_error_sys(errno, "cannot open the cgroup %s", sampler->request.cgroup);
	const struct op_perf_attr attr = { .type = OP_PERF_TYPE_SOFTWARE,
					   .flags = OP_PERF_DISABLED | OP_PERF_EXCLUDE_KERNEL };
	OP_AUTO_CLOSE int trial_fd =
		op_perf_open_in_cgroup(&attr, directory_fd, (int)sampler->online.items[0], -1);
	if (trial_fd >= 0)
		sampler->cgroup = (struct op_cgroup_target){ .has_events = true,
							     .fd = op_move_fd(&directory_fd) };
	return NULL;
}

void op_cgroup_target_release(struct op_cgroup_target *target)
{
	if (target->has_events)
		close(target->fd);
}

bool op_cgroup_target_is_removed(const struct op_sampler *sampler)
{
	struct stat status;
	return sampler->cgroup.has_events && !fstat(sampler->cgroup.fd, &status) &&
	       !op_file_is_at(sampler->request.cgroup, &status);
}

bool op_cgroup_target_find_successor(struct op_sampler *sampler)
{
	const int fd = op_cgroup_target_is_removed(sampler) ? open_directory(sampler) : -1;
	if (fd < 0)
		return false;
	close(sampler->cgroup.fd);
	sampler->cgroup.fd = fd;
	return true;
}

struct op_error *op_cgroup_target_use_lists(struct op_sampler *sampler)
{
	sampler->cgroup.is_listed = true;
	return op_sampler_note(sampler,
			       "The processes of %s were listed ten times a second, since %s. One "
			       "that entered it and ended between two lists is missing.",
			       sampler->request.cgroup,
			       sampler->cgroup.has_events
				       ? "a counter that cannot interrupt is read for a whole CPU"
				       : "its hierarchy lacks the perf_event controller");
}

static struct op_error *add_member(void *descendants, uint32_t pid)
{
	return op_descendants_add_listed(descendants, pid);
}

struct op_error *op_cgroup_target_list(struct op_sampler *sampler)
{
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (now_ns < sampler->cgroup.list_due_ns)
		return NULL;
	sampler->cgroup.list_due_ns = now_ns + LIST_INTERVAL_NS;
	OP_TRY(op_cgroup_each_process(sampler->request.cgroup, add_member, &sampler->descendants));
	op_descendants_drop_unlisted(&sampler->descendants);
	return NULL;
}
