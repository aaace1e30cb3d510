/* The threads that per-task events are opened on: the target's, and those of every process that it
 * has started since. Fill it from /proc, and then keep it up to date with tracking records, which
 * may come in any order and more than once. All zeroes is an empty set. */
#pragma once

#include <sys/types.h>

#include "libop/base/table.h"
#include "libop/perf/record.h"

struct op_target_thread {
	uint32_t key;   /* its tid */
	bool was_ended; /* it had already ended at the last op_thread_set_forget_ended() */
	uint64_t last_seen_ns;
	uint64_t exit_ns;
};

struct op_thread_set {
	OP_TABLE(struct op_target_thread) threads;
	uint64_t total_added; /* threads, including those since forgotten */
};

void op_thread_set_release(struct op_thread_set *thread_set);

/* Adds the threads that the process has now, and says whether any was new. */
OP_MUST_CHECK struct op_error *op_thread_set_add_process(struct op_thread_set *thread_set,
							 const char *root, pid_t pid, bool *grew);

/* Learns from a mapping, fork, exec or exit. */
OP_MUST_CHECK struct op_error *op_thread_set_observe(struct op_thread_set *thread_set,
						     const struct op_record *record);

static inline bool op_target_thread_is_alive(const struct op_target_thread *thread)
{
	return thread->exit_ns <= thread->last_seen_ns;
}

/* Forgets a thread at the second call after its exit, when no ring can still hold an older record.
 */
void op_thread_set_forget_ended(struct op_thread_set *thread_set);
