/* Inside the engine: which cgroup a sample was taken in.
 *
 * Since Linux 5.7 a sample can carry the id of its cgroup, in the hierarchy that has the perf_event
 * controller. A record gives the path of each new cgroup, and the host is asked for the others.
 *
 * Where samples have no id, or the id is the root's and another hierarchy may say more, the host is
 * asked where the thread is: at its first sample, and again now and then. */
#pragma once

#include "libop/engine/processes.h"

/* All zeroes is empty. */
struct op_cgroups {
	OP_TABLE(struct op_cgroup {
		uint64_t key;     /* the id */
		const char *path; /* in the processes' pool; NULL if the host did not know it */
		uint64_t used;    /* `uses`, when it was last needed */
		uint64_t asked_ns;
	}) table;
	uint64_t uses;

	/* An id other than the root's has been seen. On a new mount of v2, every sample has the
	 * root's until some controller is enabled. */
	bool ids_work;
	size_t bytes;

	/* Threads that were asked about again, in the second from second_ns. */
	uint64_t second_ns;
	uint32_t rereads;
};

void op_cgroups_release(struct op_cgroups *cgroups);

/* Applies an OP_RECORD_CGROUP. */
OP_MUST_CHECK struct op_error *op_cgroups_add(struct op_cgroups *cgroups,
					      struct op_processes *processes,
					      const struct op_cgroup_record *record);

/* Call this before a fork is applied. The new task may be gone before it can be asked about, and
 * is then taken to have stayed in its parent's cgroup. */
OP_MUST_CHECK struct op_error *op_cgroups_before_fork(struct op_cgroups *cgroups,
						      struct op_processes *processes,
						      const struct op_record *fork);

/* Sets *path to a text that labels may hold, or to NULL if it is not known. So may `thread` be. */
OP_MUST_CHECK struct op_error *op_cgroups_find(struct op_cgroups *cgroups,
					       struct op_processes *processes,
					       const struct op_owner *owner,
					       struct op_thread *thread, const char **path);

void op_cgroups_keep_texts(const struct op_cgroups *cgroups, struct op_text_pool *pool);
