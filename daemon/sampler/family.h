/* The threads that per-task events are opened on: the target's, and those of every process that it
 * has started since. Records may be shown to it in any order, and more than once. */
#pragma once

#include <sys/types.h>

#include "libop/base/table.h"
#include "libop/perf/record.h"

struct op_relative {
	uint32_t key; /* its tid */
	bool mourned; /* it had already ended at the last op_family_forget_ended() */
	uint64_t last_seen_ns;
	uint64_t exit_ns;
};

struct op_family {
	OP_TABLE(struct op_relative) threads;
	uint64_t births; /* of all the threads that it ever held */
};

void op_family_release(struct op_family *family);

/* Adds the threads that the process has now, and says whether any was new. */
OP_MUST_CHECK struct op_error *op_family_add_process(struct op_family *family, const char *root,
						     pid_t pid, bool *grew);

/* Learns from a mapping, fork, exec or exit. */
OP_MUST_CHECK struct op_error *op_family_observe(struct op_family *family,
						 const struct op_record *record);

static inline bool op_relative_is_alive(const struct op_relative *thread)
{
	return thread->exit_ns <= thread->last_seen_ns;
}

/* Forgets a thread at the second call after its exit, when no ring can still hold an older record.
 */
void op_family_forget_ended(struct op_family *family);
