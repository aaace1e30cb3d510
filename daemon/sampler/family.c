#include "daemon/sampler/family.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "libop/base/text.h"

void op_family_release(struct op_family *family)
{
	op_table_release(&family->threads);
	*family = (struct op_family){ 0 };
}

static struct op_relative *find_or_add(struct op_family *family, uint32_t tid)
{
	const size_t known = family->threads.count;
	struct op_relative *thread = op_table_put(&family->threads, &tid);
	family->births += family->threads.count - known;
	return thread;
}

struct op_error *op_family_add_process(struct op_family *family, const char *root, pid_t pid,
				       bool *grew)
{
	char path[PATH_MAX];
	(void)snprintf(path, sizeof path, "%s/proc/%d/task", root, (int)pid);
	DIR *tasks = opendir(path);
	if (!tasks && errno == ENOENT)
		return op_error_suggest(op_error_sys(ESRCH, "cannot profile process %d", (int)pid),
					"look its number up with `ps`");
	if (!tasks)
		return op_error_sys(errno, "cannot list the threads of process %d", (int)pid);

	const uint64_t births = family->births;
	bool enough_memory = true;
	for (const struct dirent *entry; enough_memory && (entry = readdir(tasks));) {
		uint64_t tid;
		if (op_text_to_u64(entry->d_name, 10, &tid))
			enough_memory = find_or_add(family, (uint32_t)tid);
	}
	closedir(tasks);
	*grew = family->births > births;
	return enough_memory ? NULL : op_error_no_memory();
}

struct op_error *op_family_observe(struct op_family *family, const struct op_record *record)
{
	struct op_relative *thread = find_or_add(family, record->tid);
	if (!thread)
		return op_error_no_memory();
	uint64_t *latest =
		record->kind == OP_RECORD_EXIT ? &thread->exit_ns : &thread->last_seen_ns;
	*latest = OP_MAX(*latest, record->time_ns);
	thread->mourned = false;
	return NULL;
}

void op_family_forget_ended(struct op_family *family)
{
	for (size_t i = family->threads.count; i-- > 0;) {
		struct op_relative *thread = &family->threads.items[i];
		const uint32_t tid = thread->key;
		if (thread->mourned)
			op_table_remove(&family->threads, &tid);
		else
			thread->mourned = !op_relative_is_alive(thread);
	}
}
