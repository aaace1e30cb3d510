/* The parser of /proc/PID/cgroup, which lists a task's cgroup in each hierarchy.
 *
 * cgroup v2 has one hierarchy, and v1 any number. Those below are the ones that say which service
 * or container a task belongs to, the most telling first. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum op_hierarchy {
	OP_HIERARCHY_PERF_EVENT, /* of v1; if there is none, v2 has that controller */
	OP_HIERARCHY_V2,
	OP_HIERARCHY_SYSTEMD,
	OP_HIERARCHY_CPU,
	OP_HIERARCHY_CPUACCT,
	OP_HIERARCHY_COUNT
};

/* As in that list, and in the options of a mount. Empty for v2. */
extern const char *const op_hierarchy_controllers[OP_HIERARCHY_COUNT];

struct op_cgroup_list {
	const char *paths[OP_HIERARCHY_COUNT]; /* NULL where there is no such hierarchy */
};

/* Changes the text, and the paths point into it. Accepts any text. */
struct op_cgroup_list op_cgroup_list_parse(char *text);
