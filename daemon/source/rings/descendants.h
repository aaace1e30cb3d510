/* The processes that belong to a profile of some processes: the targets, and all that they have
 * started since, at any depth. Events that watch a whole CPU see every process, and this says whose
 * records to keep. Pids are those of our own namespace, as in the records; processes outside it
 * have pid 0 and never belong. All zeroes is an empty set. */
#pragma once

#include "libop/base/table.h"
#include "libop/kernel/procfs.h"
#include "libop/perf/record.h"

struct op_descendant {
	uint32_t key; /* its pid */
	bool is_target;
	uint8_t list_age;       /* 0 while a list has it: see op_descendants_drop_unlisted() */
	bool awaits_exec;       /* it belongs only from its first exec */
	bool detached;          /* a set-uid exec made the kernel drop its per-task events */
	bool may_have_ended;    /* one of its threads has, or records were lost */
	bool gone;              /* at the last op_descendants_prune() */
	uint64_t from_ns;       /* on the records' clock, as are the next three */
	uint64_t until_ns;      /* when an unrelated process took the pid; else UINT64_MAX */
	uint64_t exec_ns;       /* its latest exec */
	uint64_t mapping_ns;    /* the first mapping after that, or 0 */
	uint64_t known_boot_ns; /* a process that started after this is another one */
};

/* A fork, exec or mapping that has yet to be put in time order. */
struct op_process_change {
	uint64_t time_ns;
	enum op_record_kind kind;
	uint32_t pid;
	uint32_t parent_pid;
};

struct op_older_child {
	uint32_t key; /* its pid */
	uint64_t started_ns;
};

/* The CPU time of a target. */
struct op_target_time {
	uint32_t key;                  /* its pid */
	struct op_cpu_time waited_for; /* its figure for its children, at the last reading */
	struct op_cpu_time left_out;   /* the part of that which may be older children's */
	struct op_cpu_time total;      /* at that reading, and so also once it has ended */
};

struct op_descendants {
	OP_TABLE(struct op_descendant) processes;
	OP_VEC(struct op_process_change) changes;
	uint64_t began_boot_ns;
	bool any_detached; /* ever */

	/* A target's children from before it was attached to are not its part of the profile, but
	 * their time joins that of the others when it waits for them. */
	OP_TABLE(struct op_older_child) older_children;
	OP_TABLE(struct op_target_time) targets;
};

void op_descendants_release(struct op_descendants *set);

OP_MUST_CHECK struct op_error *op_descendants_add_target(struct op_descendants *set, uint32_t pid,
							 bool from_exec);

/* For a set whose members are listed again and again, as a cgroup's are: add each that is listed,
 * and then drop the rest. One is dropped when a second list lacks it, since the rings still hold
 * its samples at the first. */
OP_MUST_CHECK struct op_error *op_descendants_add_listed(struct op_descendants *set, uint32_t pid);
void op_descendants_drop_unlisted(struct op_descendants *set);

/* A child's first fork can be in a ring that is read before its parent's. So the records of all
 * rings are queued, in any order and perhaps more than once, and then applied together. */
OP_MUST_CHECK struct op_error *op_descendants_queue(struct op_descendants *set,
						    const struct op_record *record);
OP_MUST_CHECK struct op_error *op_descendants_apply(struct op_descendants *set);

/* For an exit, once all that came before it has been applied. */
void op_descendants_note_exit(struct op_descendants *set, const struct op_record *record);

/* A process belongs after its exit record too, since freeing its memory comes later. */
static inline bool op_descendants_hold(const struct op_descendants *set, uint32_t pid,
				       uint64_t time_ns)
{
	const struct op_descendant *process = op_table_find(&set->processes, &pid);
	return process && time_ns >= process->from_ns && time_ns < process->until_ns;
}

/* Catches up from the /proc under `root`, where forks have gone unseen. */
OP_MUST_CHECK struct op_error *op_descendants_scan(struct op_descendants *set, const char *root);

/* Whether a process is running whose forks no per-task event reports. */
bool op_descendants_have_detached(const struct op_descendants *set);

/* Forgets a process at the second call after it is gone, when no ring can still hold its samples.
 */
void op_descendants_prune(struct op_descendants *set, const char *root);

/* The CPU time that the kernel has charged to them, and to the children that they have waited for.
 * It may be too low, as when an orphan has ended, but is never too high. */
OP_MUST_CHECK struct op_error *op_descendants_cpu_time(struct op_descendants *set, const char *root,
						       struct op_cpu_time *out);
