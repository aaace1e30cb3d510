#include "daemon/source/rings/thread_set.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "libop/base/text.h"

void op_thread_set_release(struct op_thread_set *thread_set)
{
	op_table_release(&thread_set->threads);
	*thread_set = (struct op_thread_set){ 0 };
}

static struct op_target_thread *find_or_add(struct op_thread_set *thread_set, uint32_t tid)
{
	const size_t known = thread_set->threads.count;
	struct op_target_thread *thread = op_table_put(&thread_set->threads, &tid);
	thread_set->total_added += thread_set->threads.count - known;
	return thread;
}

struct op_error *op_thread_set_add_process(struct op_thread_set *thread_set, const char *root,
					   pid_t pid, bool *grew)
{
	char path[PATH_MAX];
	(void)snprintf(path, sizeof path, "%s/proc/%d/task", root, (int)pid);
	DIR *tasks = opendir(path);
	if (!tasks && errno == ENOENT)
		return op_error_suggest(op_error_sys(ESRCH, "cannot profile process %d", (int)pid),
					"look its number up with `ps`");
	if (!tasks)
		return op_error_sys(errno, "cannot list the threads of process %d", (int)pid);

	const uint64_t total_added = thread_set->total_added;
	bool enough_memory = true;
	for (const struct dirent *entry; enough_memory && (entry = readdir(tasks));) {
		uint64_t tid;
		if (op_text_to_u64(entry->d_name, 10, &tid))
			enough_memory = find_or_add(thread_set, (uint32_t)tid);
	}
	closedir(tasks);
	*grew = thread_set->total_added > total_added;
	return enough_memory ? NULL : op_error_no_memory();
}

struct op_error *op_thread_set_observe(struct op_thread_set *thread_set,
				       const struct op_record *record)
{
	struct op_target_thread *thread = find_or_add(thread_set, record->tid);
	if (!thread)
		return op_error_no_memory();
	uint64_t *latest =
		record->kind == OP_RECORD_EXIT ? &thread->exit_ns : &thread->last_seen_ns;
	*latest = OP_MAX(*latest, record->time_ns);
	thread->was_ended = false;
	return NULL;
}

void op_thread_set_forget_ended(struct op_thread_set *thread_set)
{
	for (size_t i = thread_set->threads.count; i-- > 0;) {
		struct op_target_thread *thread = &thread_set->threads.items[i];
		const uint32_t tid = thread->key;
		if (thread->was_ended)
			op_table_remove(&thread_set->threads, &tid);
		else
			thread->was_ended = !op_target_thread_is_alive(thread);
	}
}
