/* Knows the recorder's helpers: the processes that it starts, and its threads but the first. They
 * identify files and read unwind tables, and switch a thousand times a second while they do. That
 * is done once for each file and no plan could save it, so it must not cost the profile its detail.
 */
#include "daemon/source/waits/state.h"

/* operf's command is no helper, since it was forked before there were events to report that. */
struct op_error *op_switches_note_fork(struct op_switches *waits, const struct op_record *fork)
{
	if (fork->pid == fork->parent_pid)
		return NULL;
	if (!op_switches_is_own(waits, fork->parent_pid)) {
		op_table_remove(&waits->helpers, &fork->pid); /* whose exit was lost */
		return NULL;
	}
	return op_table_put(&waits->helpers, &fork->pid) ? NULL : op_error_no_memory();
}

void op_switches_note_exit(struct op_switches *waits, const struct op_record *exit)
{
	op_table_remove(&waits->helpers, &exit->tid);
}

static bool is_helper(const struct op_switches *waits, uint32_t tid)
{
	const struct op_waiter *thread = op_table_find(&waits->threads, &tid);
	return thread && tid != waits->own_pid && op_switches_is_own(waits, thread->pid);
}

void op_switches_count_helpers(struct op_switches *waits, uint32_t tid, uint32_t other_tid)
{
	if (waits->helpers.count && (is_helper(waits, tid) || is_helper(waits, other_tid)))
		waits->budget.helper_records++;
}
