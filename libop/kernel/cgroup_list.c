#include "libop/kernel/cgroup_list.h"

#include <string.h>

const char *const op_hierarchy_controllers[OP_HIERARCHY_COUNT] = {
	[OP_HIERARCHY_PERF_EVENT] = "perf_event", [OP_HIERARCHY_V2] = "",
	[OP_HIERARCHY_SYSTEMD] = "name=systemd",  [OP_HIERARCHY_CPU] = "cpu",
	[OP_HIERARCHY_CPUACCT] = "cpuacct",
};

/* Each line is "NUMBER:CONTROLLER,CONTROLLER:PATH". */
struct op_cgroup_list op_cgroup_list_parse(char *text)
{
	struct op_cgroup_list list = { 0 };
	for (char *line; (line = strsep(&text, "\n"));) {
		strsep(&line, ":");
		char *controllers = strsep(&line, ":");
		if (!line || *line != '/')
			continue;
		for (const char *name; (name = strsep(&controllers, ","));)
			for (int i = 0; i < OP_HIERARCHY_COUNT; i++)
				if (!list.paths[i] && !strcmp(name, op_hierarchy_controllers[i]))
					list.paths[i] = line;
	}
	return list;
}
