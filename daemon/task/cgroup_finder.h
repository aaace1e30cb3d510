/* Finds the paths of cgroups on this machine, for the engine: see libop/engine/cgroups.h. It reads
 * only /proc and the cgroup file systems. Paths are as /proc/PID/cgroup shows them to us. */
#pragma once

#include <limits.h>

#include "libop/base/buffer.h"
#include "libop/kernel/cgroup_list.h"

struct op_cgroup_finder {
	/* Which of the two look-ups below the engine needs. Neither, without cgroups. */
	bool by_id, by_thread;

	enum op_hierarchy sampled; /* the one that samples' ids are of */
	struct op_hierarchy_mount {
		bool exists;
		char *directory; /* NULL if its root is not mounted */
	} hierarchies[OP_HIERARCHY_COUNT];
	bool in_namespace;

	/* Whether the hierarchies that are read by thread have nothing but their roots. */
	bool all_empty;
	uint64_t empty_checked_ns;

	/* Directories that were searched for an id, in the second from second_ns. */
	uint64_t second_ns;
	uint32_t searched;

	struct op_buffer text;
	char path[PATH_MAX];
};

/* `finder` is all zeroes. Release it even after an error. */
OP_MUST_CHECK struct op_error *op_cgroup_finder_init(struct op_cgroup_finder *finder,
						     bool samples_have_ids);
void op_cgroup_finder_release(struct op_cgroup_finder *finder);

/* These do the work of op_engine_host.cgroup_of_id and cgroup_of_thread. */
const char *op_cgroup_finder_by_id(struct op_cgroup_finder *finder, uint64_t id, uint32_t tid);
const char *op_cgroup_finder_by_thread(struct op_cgroup_finder *finder, uint32_t tid,
				       const char *before, bool ids_work);
