/* Finds the directory of a cgroup, of version 1 or 2, and lists the processes in it. */
#pragma once

#include "libop/base/text.h"

/* A cgroup as a line of /proc/PID/cgroup names it: NUMBER:CONTROLLER[,CONTROLLER]:PATH. */
struct op_cgroup_name {
	char controller[64]; /* the first; "" for version 2 */
	const char *path;    /* points into the line */
};

bool op_cgroup_name_parse(const char *name, struct op_cgroup_name *out);

/* `name` is the directory itself, or a path from the top of a hierarchy or from /sys/fs/cgroup, or
 * a whole line of /proc/PID/cgroup. Where several hierarchies have the path, the one with the
 * perf_event controller is chosen. The caller frees *directory, which is absolute. */
OP_MUST_CHECK struct op_error *op_cgroup_find(const char *name, char **directory);

/* Calls `visit` for each process that is now in the cgroup or below it, perhaps more than once. A
 * cgroup that has been removed has none. */
OP_MUST_CHECK struct op_error *
op_cgroup_each_process(const char *directory,
		       struct op_error *(*visit)(void *argument, uint32_t pid), void *argument);
