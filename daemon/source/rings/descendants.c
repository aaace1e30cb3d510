#include "daemon/source/rings/descendants.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>

#include "libop/base/clock.h"
#include "libop/base/text.h"

struct listed_process {
	uint32_t pid;
	struct op_process_stat stat;
};

struct listing {
	struct listed_process *items;
	size_t count;
	size_t capacity;
	const char *root;
};

void op_descendants_release(struct op_descendants *set)
{
	op_table_release(&set->processes);
	op_table_release(&set->older_children);
	op_table_release(&set->targets);
	op_vec_release(&set->changes);
	*set = (struct op_descendants){ 0 };
}

static struct op_descendant *add_process(struct op_descendants *set, uint32_t pid, uint64_t from_ns)
{
	struct op_descendant *process = op_table_put(&set->processes, &pid);
	if (process)
		*process = (struct op_descendant){ .key = pid,
						   .list_age = 1,
						   .from_ns = from_ns,
						   .until_ns = UINT64_MAX,
						   .known_boot_ns = op_clock_ns(CLOCK_BOOTTIME) };
	return process;
}

struct op_error *op_descendants_add_target(struct op_descendants *set, uint32_t pid, bool from_exec)
{
	struct op_descendant *process = add_process(set, pid, from_exec ? UINT64_MAX : 0);
	if (!process || !op_table_put(&set->targets, &pid))
		return op_error_no_memory();
	process->is_target = true;
	process->awaits_exec = from_exec;
	set->began_boot_ns = process->known_boot_ns;
	return NULL;
}

static bool is_current(const struct op_descendant *process)
{
	return process && process->until_ns == UINT64_MAX;
}

/* Lists. */

struct op_error *op_descendants_add_listed(struct op_descendants *set, uint32_t pid)
{
	struct op_descendant *process = op_table_find(&set->processes, &pid);
	if (!is_current(process))
		process = add_process(set, pid, 0);
	if (!process)
		return op_error_no_memory();
	process->list_age = 0;
	return NULL;
}

void op_descendants_drop_unlisted(struct op_descendants *set)
{
	for (size_t i = set->processes.count; i-- > 0;) {
		const uint32_t pid = set->processes.items[i].key;
		if (set->processes.items[i].list_age++ > 1)
			op_table_remove(&set->processes, &pid);
	}
}

/* Records. */

struct op_error *op_descendants_queue(struct op_descendants *set, const struct op_record *record)
{
	const bool new_process =
		record->kind == OP_RECORD_FORK && record->pid != record->parent_pid;
	if (!record->pid ||
	    !(new_process || record->kind == OP_RECORD_EXEC || record->kind == OP_RECORD_MAPPING))
		return NULL;
	return op_vec_push(&set->changes,
			   (struct op_process_change){ record->time_ns, record->kind, record->pid,
						       new_process ? record->parent_pid : 0 });
}

static struct op_error *apply_fork(struct op_descendants *set, const struct op_process_change *fork)
{
	struct op_descendant *holder = op_table_find(&set->processes, &fork->pid);
	if (!op_descendants_hold(set, fork->parent_pid, fork->time_ns)) {
		if (holder && fork->time_ns > holder->from_ns) {
			holder->until_ns = OP_MIN(holder->until_ns, fork->time_ns);
			holder->may_have_ended = true;
		}
		return NULL;
	}
	if (holder && holder->until_ns != UINT64_MAX && fork->time_ns < holder->until_ns)
		return NULL; /* seen before */
	/* If one descendant follows another in a pid, the samples of both belong. */
	const uint64_t from_ns = holder && holder->until_ns == UINT64_MAX
					 ? OP_MIN(holder->from_ns, fork->time_ns)
					 : fork->time_ns;
	return add_process(set, fork->pid, from_ns) ? NULL : op_error_no_memory();
}

static void apply_exec_or_mapping(struct op_descendants *set,
				  const struct op_process_change *change)
{
	struct op_descendant *process = op_table_find(&set->processes, &change->pid);
	if (!process)
		return;
	if (process->awaits_exec) /* before Linux 3.16, only its mappings tell of an exec */
		process->from_ns = OP_MIN(process->from_ns, change->time_ns);
	if (change->time_ns <= process->exec_ns)
		return;
	if (change->kind == OP_RECORD_EXEC) {
		process->exec_ns = change->time_ns;
		process->mapping_ns = 0;
	} else if (!process->mapping_ns) {
		process->mapping_ns = change->time_ns;
	}
}

static int by_time(const void *a, const void *b)
{
	return OP_ORDER(((const struct op_process_change *)a)->time_ns,
			((const struct op_process_change *)b)->time_ns);
}

struct op_error *op_descendants_apply(struct op_descendants *set)
{
	op_vec_sort(&set->changes, by_time);
	OP_VEC_EACH(change, &set->changes) {
		if (change->kind == OP_RECORD_FORK)
			OP_TRY(apply_fork(set, change));
		else
			apply_exec_or_mapping(set, change);
	}
	set->changes.count = 0;
	return NULL;
}

void op_descendants_note_exit(struct op_descendants *set, const struct op_record *record)
{
	struct op_descendant *process = op_table_find(&set->processes, &record->pid);
	if (!process)
		return;
	process->may_have_ended = true;
	/* Dropping a task's events looks like an exit between its exec and its first mapping. */
	if (process->exec_ns && record->time_ns >= process->exec_ns &&
	    (!process->mapping_ns || record->time_ns < process->mapping_ns))
		process->detached = set->any_detached = true;
}

/* /proc. */

static struct op_error *list_process(void *argument, uint32_t pid)
{
	struct listing *listing = argument;
	struct listed_process process = { .pid = pid };
	return op_process_stat_read(listing->root, pid, &process.stat)
		       ? op_vec_push(listing, process)
		       : NULL;
}

/* Sets *grew if any process joined. */
static struct op_error *add_children(struct op_descendants *set, const struct listing *listing,
				     bool *grew)
{
	const uint64_t tick_ns = OP_SECOND_NS / (uint64_t)sysconf(_SC_CLK_TCK);
	OP_VEC_EACH(listed, listing) {
		const struct op_descendant *parent =
			op_table_find(&set->processes, &listed->stat.parent_pid);
		const struct op_descendant *known = op_table_find(&set->processes, &listed->pid);
		if (!is_current(parent) || (is_current(known) && !known->is_target))
			continue;
		/* One target may be the child of another, and its time must count only once. */
		if (is_current(known) || listed->stat.started_ns + tick_ns <= set->began_boot_ns) {
			struct op_older_child *older =
				op_table_put(&set->older_children, &listed->pid);
			if (!older)
				return op_error_no_memory();
			older->started_ns = listed->stat.started_ns;
			continue;
		}
		const bool detached = parent->detached;
		struct op_descendant *child = add_process(set, listed->pid, 0);
		if (!child)
			return op_error_no_memory();
		child->detached = detached;
		child->may_have_ended = true;
		*grew = true;
	}
	return NULL;
}

struct op_error *op_descendants_scan(struct op_descendants *set, const char *root)
{
	__attribute__((cleanup(op_free_scoped))) struct listing listing = { .root = root };
	char path[PATH_MAX];
	OP_SET_TEXT(path, "%s/proc", root);
	OP_TRY(op_procfs_each_id(path, list_process, &listing));
	OP_VEC_EACH(process, &set->processes) {
		process->may_have_ended = true;
		if (process->from_ns == UINT64_MAX) /* its exec may be among what was lost */
			process->from_ns = 0;
	}
	OP_VEC_EACH(listed, &listing) {
		const struct op_descendant *process = op_table_find(&set->processes, &listed->pid);
		if (process && listed->stat.started_ns > process->known_boot_ns)
			op_table_remove(&set->processes, &listed->pid);
	}
	for (bool grew = true; grew;) {
		grew = false;
		OP_TRY(add_children(set, &listing, &grew));
	}
	return NULL;
}

bool op_descendants_have_detached(const struct op_descendants *set)
{
	OP_VEC_EACH(process, &set->processes)
		if (process->detached && !process->gone)
			return true;
	return false;
}

/* /proc may hide another user's process, which a signal of 0 still finds. */
static bool exists(const char *root, uint32_t pid)
{
	struct op_process_stat stat;
	return *root ? op_process_stat_read(root, pid, &stat)
		     : !kill((pid_t)pid, 0) || errno != ESRCH;
}

void op_descendants_prune(struct op_descendants *set, const char *root)
{
	for (size_t i = set->processes.count; i-- > 0;) {
		struct op_descendant *process = &set->processes.items[i];
		const uint32_t pid = process->key;
		if (process->gone)
			op_table_remove(&set->processes, &pid);
		else if (process->may_have_ended)
			process->gone = !is_current(process) || !exists(root, pid);
	}
}

static void add_time(struct op_cpu_time *sum, struct op_cpu_time more)
{
	sum->user_ns += more.user_ns;
	sum->kernel_ns += more.kernel_ns;
}

/* Whether any is being waited for, or has been since the last call. */
static bool any_older_child_left(struct op_descendants *set, const char *root)
{
	bool any = false;
	for (size_t i = set->older_children.count; i-- > 0;) {
		const struct op_older_child child = set->older_children.items[i];
		struct op_process_stat stat;
		const bool gone = !op_process_stat_read(root, child.key, &stat) ||
				  stat.started_ns != child.started_ns;
		if (gone)
			op_table_remove(&set->older_children, &child.key);
		any |= gone || stat.reaped;
	}
	return any;
}

/* Its own time and its children's, without what it gained while an older child left. Init also
 * waits for the orphans of its older children. */
static void update_target_time(struct op_descendants *set, const char *root,
			       const struct listed_process *listed, bool older_child_left)
{
	struct op_target_time *time = op_table_find(&set->targets, &listed->pid);
	struct op_process_stat stat = listed->stat;
	if (older_child_left || (listed->pid == 1 && set->older_children.count)) {
		op_process_stat_read(root, listed->pid, &stat); /* it surely has that time now */
		time->left_out.user_ns += stat.children.user_ns - time->waited_for.user_ns;
		time->left_out.kernel_ns += stat.children.kernel_ns - time->waited_for.kernel_ns;
	}
	time->waited_for = stat.children;
	time->total = (struct op_cpu_time){ stat.children.user_ns - time->left_out.user_ns,
					    stat.children.kernel_ns - time->left_out.kernel_ns };
	add_time(&time->total, listed->stat.own);
}

struct op_error *op_descendants_cpu_time(struct op_descendants *set, const char *root,
					 struct op_cpu_time *out)
{
	__attribute__((cleanup(op_free_scoped))) struct listing listing = { .root = root };
	OP_VEC_EACH(process, &set->processes)
		if (is_current(process) && !process->gone)
			OP_TRY(list_process(&listing, process->key));

	const bool older_child_left = any_older_child_left(set, root);

	/* One that was reaped meanwhile may be in its parent's figure as well as its own. */
	struct op_cpu_time sum = { 0 };
	OP_VEC_EACH(listed, &listing) {
		const struct op_descendant *process = op_table_find(&set->processes, &listed->pid);
		struct op_process_stat again;
		if (!op_process_stat_read(root, listed->pid, &again) || again.reaped ||
		    again.started_ns > process->known_boot_ns)
			continue;
		if (process->is_target) {
			update_target_time(set, root, listed, older_child_left);
			continue;
		}
		add_time(&sum, listed->stat.own);
		add_time(&sum, listed->stat.children);
	}
	OP_VEC_EACH(target, &set->targets)
		add_time(&sum, target->total);
	*out = sum;
	return NULL;
}
