#include "daemon/names/name_file.h"

#include <fcntl.h>

#include "daemon/task/mapped_open.h"
#include "daemon/worker/worker.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/kernel/procfs.h"
#include "libop/names/save.h"

enum {
	MOST_RUNNING_ANCESTORS = 4
};

void op_name_file_free(struct op_name_file *name_file)
{
	while (name_file) {
		struct op_name_file *parent = name_file->parent;
		if (parent && !name_file->owns_parent)
			OP_MOVE(parent)->claim.count--;
		op_close_scoped(&name_file->fd);
		op_live_map_free(name_file->map);
		op_generations_release(&name_file->generations);
		op_unnamed_release(&name_file->unnamed);
		free(name_file->path);
		free(name_file);
		name_file = parent;
	}
}

void op_name_file_refuse(struct op_name_file *name_file)
{
	op_close_scoped(&name_file->fd);
	name_file->fd = -1;
	op_live_map_free(OP_MOVE(name_file->map));
	op_name_file_free(OP_MOVE(name_file->parent));
	name_file->is_jitdump = name_file->owns_parent = false;
	name_file->is_refused = true;
}

static struct op_name_file *new_name_file(void)
{
	struct op_name_file *name_file = malloc(sizeof *name_file);
	if (name_file)
		*name_file = (struct op_name_file){ .fd = -1 };
	return name_file;
}

struct op_name_file *op_name_file_of_binary(int fd, const char *path, const struct stat *status)
{
	struct stat root;
	const bool at_path = op_file_is_at(path, status);
	if (at_path && (stat("/", &root) || root.st_dev != status->st_dev))
		return NULL;
	OP_SCOPED(op_name_file) name_file = new_name_file();
	if (!name_file || op_text_set(&name_file->path, at_path ? path : NULL))
		return NULL;
	name_file->status = *status;
	name_file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return name_file->fd < 0 ? NULL : OP_MOVE(name_file);
}

/* A process that has ended is taken to be like its child, or with none like ourselves. */
static bool describe_writer(const struct op_code_writer *process, struct op_map_writer *writer)
{
	const struct op_mapped_at where = process->where;
	*writer = (struct op_map_writer){
		.pid = where.pid,
		.inner_pid = where.pid,
		.owner = geteuid(),
		.started_boot_ns = process->started_boot_ns,
		.wall_offset_ns = op_clock_ns(CLOCK_REALTIME) - op_clock_ns(CLOCK_BOOTTIME),
	};
	struct op_thread_status task;
	if (op_thread_status_read("", where.tid, where.tid, &task)) {
		writer->tid = task.pid == where.pid ? where.tid : 0;
		writer->owner = task.file_uid;
		writer->inner_pid = task.pid == task.inner_pid ? where.pid : 0;
	}
	struct op_process_stat stat;
	if (op_process_stat_read("", where.pid, &stat) &&
	    op_thread_status_read("", where.pid, where.pid, &task)) {
		writer->inner_pid = task.inner_pid;
		writer->owner = task.file_uid;
		writer->started_boot_ns = stat.started_ns;
		return true;
	}
	return writer->inner_pid && writer->started_boot_ns;
}

static int open_tmp(struct op_mapped_at where, const struct op_map_writer *writer)
{
	int fd = op_procfs_open(where.pid, "root/tmp", O_PATH | O_DIRECTORY);
	if (fd < 0)
		fd = op_procfs_open(where.tid, "root/tmp", O_PATH | O_DIRECTORY);
	if (fd < 0 && writer->inner_pid == where.pid)
		fd = open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fd;
}

static struct op_name_file *open_own_names(const struct op_code_writer *process)
{
	OP_SCOPED(op_name_file) name_file = new_name_file();
	struct op_map_writer writer;
	if (!name_file || !describe_writer(process, &writer))
		return NULL;
	struct stat status;
	OP_AUTO_CLOSE int jitdump =
		process->dump_path
			? op_mapped_open(process->dump_path, process->dump, process->where, &status)
			: -1;
	if (jitdump >= 0 && op_is_trusted_jit_file(jitdump, &status, &writer)) {
		name_file->fd = op_move_fd(&jitdump);
		name_file->is_jitdump = true;
		return OP_MOVE(name_file);
	}
	const int tmp_fd = open_tmp(process->where, &writer);
	name_file->map = tmp_fd < 0 ? NULL : op_live_map_new(&writer, tmp_fd);
	return name_file->map ? OP_MOVE(name_file) : NULL;
}

/* The process that it was forked from, if that is still its parent and neither has run another
 * program since; else 0. Each exec puts the stack at a new, random address. */
static uint32_t forked_from(uint32_t pid, uint64_t *forked_ns)
{
	struct op_process_stat child, parent;
	if (!op_process_stat_read("", pid, &child) || !child.only_forked || !child.stack_start ||
	    !op_process_stat_read("", child.parent_pid, &parent) ||
	    parent.stack_start != child.stack_start)
		return 0;
	const uint64_t asleep_ns = op_clock_ns(CLOCK_BOOTTIME) - op_clock_ns(CLOCK_MONOTONIC);
	*forked_ns = child.started_ns - OP_MIN(asleep_ns, child.started_ns);
	return child.parent_pid;
}

struct op_name_file *op_name_file_of_process(const struct op_code_writer *process)
{
	struct op_name_file *first = open_own_names(process);
	struct op_name_file *last = process->has_parent ? NULL : first;
	uint32_t pid = process->where.pid;
	for (int depth = 0; depth < MOST_RUNNING_ANCESTORS && last && last->map &&
			    (pid = forked_from(pid, &last->forked_ns));
	     depth++, last = last->parent) {
		last->parent = open_own_names(
			&(struct op_code_writer){ .where = { .pid = pid, .tid = pid } });
		last->owns_parent = true;
	}
	return first;
}

/* Whether the binary is no longer where a report would look for it, and still holds what ran. */
static bool is_last_copy(const struct op_name_file *name_file)
{
	struct stat now;
	if (name_file->path && op_file_is_at(name_file->path, &name_file->status))
		return false;
	return name_file->is_refused ||
	       (!fstat(name_file->fd, &now) && now.st_size == name_file->status.st_size &&
		op_timespec_ns(now.st_mtim) == op_timespec_ns(name_file->status.st_mtim));
}

static void ask_open_file(void *argument, struct op_queries *queries)
{
	const struct op_name_file *name_file = argument;
	const struct op_worker_call call = {
		.job = name_file->is_jitdump ? OP_WORKER_JITDUMP : OP_WORKER_ELF,
		.fd = name_file->fd,
		.member = name_file->member,
		.queries = queries,
	};
	if (name_file->is_refused || !op_worker_run(&call))
		op_queries_give_up(queries);
}

static void ask_perf_map(struct op_live_map *map, struct op_queries *queries)
{
	OP_LOCAL(op_map_history) history = { 0 };
	uint64_t version;
	OP_AUTO_CLOSE int fd = op_live_map_open(map, &history, &version);
	if (fd < 0) {
		if (version) /* what it wrote is gone */
			op_queries_give_up(queries);
		return;
	}
	const bool answered = op_worker_run(&(struct op_worker_call){
		OP_WORKER_PERF_MAP, fd, .queries = queries, .history = &history });
	op_live_map_poll(map);
	if (!answered || map->version != version)
		op_queries_give_up(queries);
}

static void ask_own_names(struct op_name_file *name_file, struct op_queries *queries)
{
	if (name_file->map)
		ask_perf_map(name_file->map, queries);
	else
		ask_open_file(name_file, queries);
}

/* Asks an ancestor what was at each address that is still without a name, when it forked. */
static void ask_ancestor(struct op_name_file *ancestor, uint64_t forked_ns,
			 struct op_queries *queries)
{
	OP_LOCAL(op_queries) open = { 0 };
	OP_VEC_EACH(query, queries)
		if (!query->answer && !query->past_limit &&
		    (!open.count || open.items[open.count - 1].address != query->address))
			query->past_limit =
				op_vec_push(&open, (struct op_query){ .address = query->address,
								      .from_ns = forked_ns,
								      .to_ns = forked_ns });
	if (!open.count)
		return;
	ask_own_names(ancestor, &open);
	OP_VEC_EACH(query, queries)
		if (!query->answer && !query->past_limit)
			op_query_take_answer(query, op_queries_from(&open, query->address));
}

static void ask_family(struct op_name_file *name_file, struct op_queries *queries)
{
	ask_own_names(name_file, queries);
	for (; name_file->parent; name_file = name_file->parent)
		ask_ancestor(name_file->parent, name_file->forked_ns, queries);
}

/* What ask_process() is asked about. */
struct process_namer {
	struct op_name_file *name_file;
	const struct op_session *flush;
	uint32_t image;
};

static void ask_process(void *argument, struct op_queries *queries)
{
	const struct process_namer *namer = argument;
	struct op_name_file *name_file = namer->name_file;
	struct op_unnamed *unnamed = &name_file->unnamed;
	ask_family(name_file, queries);
	if (name_file->is_jitdump) /* a later record is of later code */
		return;
	OP_SCOPED(op_error) err =
		op_unnamed_add(unnamed, &namer->flush->images.items[namer->image], queries);
	OP_VEC_EACH(query, queries) {
		if ((err || unnamed->overflowed) && !query->answer && !query->past_limit)
			unnamed->lost_samples += query->samples;
		if (!query->answer && op_unnamed_is_covered(unnamed, query->address))
			query->address = 0;
	}
}

/* Reading a large map is slow, and some code never gets a name. So this is done once when a map has
 * appeared, and again when its process has ended. */
static struct op_error *name_earlier_code(struct op_name_file *name_file, struct op_session *flush)
{
	struct op_unnamed *unnamed = &name_file->unnamed;
	if (!unnamed->steps.size || (name_file->was_asked_again && !name_file->is_last_flush) ||
	    (name_file->map && !name_file->parent && !op_live_map_exists(name_file->map)))
		return NULL;
	name_file->was_asked_again = !name_file->map || op_live_map_exists(name_file->map);
	OP_LOCAL(op_queries) queries = { 0 };
	OP_TRY(op_unnamed_queries(unnamed, &queries));
	ask_family(name_file, &queries);
	bool any = false;
	OP_TRY(op_unnamed_save(unnamed, &queries, flush, &any));
	if (any) {
		OP_TRY(op_names_count_unnamed(flush, unnamed->lost_samples));
		unnamed->lost_samples = 0;
	}
	return NULL;
}

/* The time since the flush's first span began. */
static uint64_t age_ns(const struct op_session *flush)
{
	const uint64_t now_ns = op_clock_ns(CLOCK_BOOTTIME);
	uint64_t age = 0;
	OP_VEC_EACH(span, &flush->spans)
		age = OP_MAX(age, now_ns - span->start_boot_ns);
	return age;
}

struct op_error *op_names_attach(const struct op_name_file_list *files, uint64_t cut_ns,
				 struct op_session *flush)
{
	OP_AUTO_FREE struct op_namer *namers = calloc(flush->images.count + 1, sizeof *namers);
	OP_AUTO_FREE struct process_namer *processes =
		calloc(flush->images.count + 1, sizeof *processes);
	if (!namers || !processes)
		return op_error_no_memory();
	const uint64_t earliest_ns = cut_ns - OP_MIN(cut_ns, age_ns(flush) + 2 * OP_JIT_LATE_NS);
	OP_VEC_EACH(each, files) {
		struct op_name_file *name_file = *each;
		const struct op_image_id *row =
			op_table_find(&flush->image_ids, &name_file->image_key);
		if (!row)
			continue;
		const uint32_t id = op_table_id(&flush->image_ids, row);
		const uint64_t step_ns =
			name_file->is_jitdump ? OP_JIT_DUMP_STEP_NS : OP_JIT_MAP_STEP_NS;
		processes[id] = (struct process_namer){ name_file, flush, id };
		if (flush->images.items[id].kind == OP_IMAGE_ANON)
			namers[id] = (struct op_namer){ ask_process, &processes[id],
							&name_file->generations,
							cut_ns ? step_ns : 0, earliest_ns };
		else if (is_last_copy(name_file))
			namers[id] =
				(struct op_namer){ .ask = ask_open_file, .argument = name_file };
	}
	OP_TRY(op_names_save(flush, namers));
	OP_VEC_EACH(each, files) {
		OP_TRY(name_earlier_code(*each, flush));
		(*each)->has_unnamed = (*each)->unnamed.steps.size;
	}
	return NULL;
}
