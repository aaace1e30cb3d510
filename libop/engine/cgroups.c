#include "libop/engine/cgroups.h"

#include "libop/base/clock.h"

/* How long the host's word on a thread holds, and its failure to name an id. */
#define ANSWER_LIFE_NS (OP_SECOND_NS / 2)

enum {
	/* Each costs as much as a hundred samples. Busy threads are the first to ask. */
	MOST_REREADS_A_SECOND = 20,

	ROW_BYTES = 96, /* here and in the pool, without the path */
	MOST_BYTES = 512 << 10,
	MOST_BYTES_WITHOUT_HOST = 64 << 20, /* a path that is dropped is then lost */
};

static const char root[] = "/";

void op_cgroups_release(struct op_cgroups *cgroups)
{
	op_table_release(&cgroups->table);
}

static size_t bytes_of(const struct op_cgroup *row)
{
	return ROW_BYTES + (row->path ? strlen(row->path) : 0);
}

static int latest_first(const void *a, const void *b)
{
	return OP_ORDER(((const struct op_cgroup *)b)->used, ((const struct op_cgroup *)a)->used);
}

/* No record says that a cgroup is gone, so those unused for longest make room. */
static void drop_older_half(struct op_cgroups *cgroups)
{
	op_vec_sort(&cgroups->table, latest_first);
	for (const size_t half = cgroups->table.count / 2; cgroups->table.count > half;)
		cgroups->bytes -= bytes_of(&cgroups->table.items[--cgroups->table.count]);
	op_table_reindex(&cgroups->table);
}

/* The root is always the same constant, so that it is known by its address. */
static struct op_error *intern_path(struct op_processes *processes, const char **path)
{
	if (!*path || strcmp(*path, root) != 0)
		return op_text_pool_intern(&processes->texts, path);
	*path = root;
	return NULL;
}

static struct op_error *name_id(struct op_cgroups *cgroups, struct op_processes *processes,
				uint64_t id, const char **path)
{
	OP_TRY(intern_path(processes, path));
	if (cgroups->bytes >
	    (processes->config->host.cgroup_of_id ? MOST_BYTES : MOST_BYTES_WITHOUT_HOST))
		drop_older_half(cgroups);
	struct op_cgroup *row = op_table_put(&cgroups->table, &id);
	if (!row)
		return op_error_no_memory();
	cgroups->ids_work |= *path && *path != root;
	if (row->used)
		cgroups->bytes -= bytes_of(row);
	*row = (struct op_cgroup){ id, *path, ++cgroups->uses, processes->now_ns };
	cgroups->bytes += bytes_of(row);
	return NULL;
}

static bool goes_by_ids(const struct op_engine_host *host)
{
	return host->cgroup_of_id || !host->cgroup_of_thread;
}

struct op_error *op_cgroups_add(struct op_cgroups *cgroups, struct op_processes *processes,
				const struct op_cgroup_record *record)
{
	const char *path = record->path;
	return goes_by_ids(&processes->config->host)
		       ? name_id(cgroups, processes, record->id, &path)
		       : NULL;
}

static struct op_error *path_of_id(struct op_cgroups *cgroups, struct op_processes *processes,
				   const struct op_owner *owner, const char **path)
{
	const struct op_engine_host *host = &processes->config->host;
	struct op_cgroup *row = op_table_find(&cgroups->table, &owner->cgroup);
	*path = row ? row->path : NULL;
	if (row && (row->path || processes->now_ns < row->asked_ns + ANSWER_LIFE_NS)) {
		row->used = ++cgroups->uses;
		return NULL;
	}
	if (!host->cgroup_of_id)
		return NULL;
	*path = host->cgroup_of_id(host->self, owner->cgroup, owner->tid);
	return name_id(cgroups, processes, owner->cgroup, path);
}

static bool may_reread(struct op_cgroups *cgroups, uint64_t now_ns)
{
	if (now_ns >= cgroups->second_ns + OP_SECOND_NS) {
		cgroups->second_ns = now_ns;
		cgroups->rereads = 0;
	}
	if (cgroups->rereads == MOST_REREADS_A_SECOND)
		return false;
	cgroups->rereads++;
	return true;
}

static struct op_error *ask_about_thread(struct op_cgroups *cgroups, struct op_processes *processes,
					 struct op_thread *thread)
{
	const struct op_engine_host *host = &processes->config->host;
	const uint64_t now_ns = processes->now_ns;
	if (thread->ask_again_ns && (now_ns < thread->ask_again_ns || !may_reread(cgroups, now_ns)))
		return NULL;
	thread->ask_again_ns = now_ns + ANSWER_LIFE_NS;
	const char *path = host->cgroup_of_thread(host->self, thread->key, thread->listed_cgroup,
						  cgroups->ids_work);
	OP_TRY(intern_path(processes, &path));
	if (path)
		thread->listed_cgroup = path;
	return NULL;
}

struct op_error *op_cgroups_before_fork(struct op_cgroups *cgroups, struct op_processes *processes,
					const struct op_record *fork)
{
	const struct op_engine_host *host = &processes->config->host;
	struct op_thread *parent =
		op_processes_thread(processes, fork->parent_pid, fork->parent_tid);
	if (!parent || !host->cgroup_of_thread ||
	    (parent->sampled_cgroup && parent->sampled_cgroup != root))
		return NULL;
	return ask_about_thread(cgroups, processes, parent);
}

struct op_error *op_cgroups_find(struct op_cgroups *cgroups, struct op_processes *processes,
				 const struct op_owner *owner, struct op_thread *thread,
				 const char **path)
{
	const struct op_engine_host *host = &processes->config->host;
	*path = NULL;
	if (goes_by_ids(host)) {
		if (owner->cgroup)
			OP_TRY(path_of_id(cgroups, processes, owner, path));
		else if (thread) /* a burst, or trace */
			*path = thread->sampled_cgroup;
		if (thread)
			thread->sampled_cgroup = *path;
		if (*path != root || !host->cgroup_of_thread)
			return NULL;
	}
	if (thread)
		OP_TRY(ask_about_thread(cgroups, processes, thread));
	if (thread && thread->listed_cgroup)
		*path = thread->listed_cgroup;
	else if (!owner->pid && !processes->hides_tasks)
		*path = root;
	return NULL;
}

void op_cgroups_keep_texts(const struct op_cgroups *cgroups, struct op_text_pool *pool)
{
	OP_VEC_EACH(row, &cgroups->table)
		op_text_pool_keep(pool, row->path);
}
