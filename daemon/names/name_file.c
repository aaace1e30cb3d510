#include "daemon/names/name_file.h"

#include <fcntl.h>

#include "daemon/task/mapped_open.h"
#include "daemon/worker/worker.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/kernel/procfs.h"
#include "libop/names/save.h"

void op_name_file_free(struct op_name_file *name_file)
{
	if (!name_file)
		return;
	op_close_scoped(&name_file->fd);
	op_live_map_free(name_file->map);
	op_generations_release(&name_file->generations);
	free(name_file->path);
	free(name_file);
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

struct op_name_file *op_name_file_of_process(struct op_mapped_at where, const char *dump_path,
					     const struct op_file_id *dump)
{
	OP_SCOPED(op_name_file) name_file = new_name_file();
	struct op_thread_status leader;
	struct op_process_stat process;
	if (!name_file || !op_process_stat_read("", where.pid, &process) ||
	    !op_thread_status_read("", where.pid, where.pid, &leader))
		return NULL;
	const struct op_map_writer writer = {
		.pid = where.pid,
		.tid = where.tid,
		.inner_pid = leader.inner_pid,
		.owner = leader.file_uid,
		.started_boot_ns = process.started_ns,
		.wall_offset_ns = op_clock_ns(CLOCK_REALTIME) - op_clock_ns(CLOCK_BOOTTIME),
	};

	struct stat status;
	OP_AUTO_CLOSE int jitdump =
		dump_path ? op_mapped_open(dump_path, dump, where, &status) : -1;
	if (jitdump >= 0 && op_is_trusted_jit_file(&status, writer.owner)) {
		name_file->fd = op_move_fd(&jitdump);
		name_file->is_jitdump = true;
		return OP_MOVE(name_file);
	}

	int tmp_fd = op_procfs_open(where.pid, "root/tmp", O_PATH | O_DIRECTORY);
	if (tmp_fd < 0)
		tmp_fd = op_procfs_open(where.tid, "root/tmp", O_PATH | O_DIRECTORY);
	name_file->map = tmp_fd < 0 ? NULL : op_live_map_new(&writer, tmp_fd);
	return name_file->map ? OP_MOVE(name_file) : NULL;
}

/* Whether the binary is no longer where a report would look for it, and still holds what ran. */
static bool is_last_copy(const struct op_name_file *name_file)
{
	struct stat now;
	return !(name_file->path && op_file_is_at(name_file->path, &name_file->status)) &&
	       !fstat(name_file->fd, &now) && now.st_size == name_file->status.st_size &&
	       op_timespec_ns(now.st_mtim) == op_timespec_ns(name_file->status.st_mtim);
}

static void ask_open_file(void *argument, struct op_queries *queries)
{
	const struct op_name_file *name_file = argument;
	const enum op_worker_job job = name_file->is_jitdump ? OP_WORKER_JITDUMP : OP_WORKER_ELF;
	op_worker_run(&(struct op_worker_call){ job, name_file->fd, .queries = queries });
}

static void ask_perf_map(void *argument, struct op_queries *queries)
{
	const struct op_name_file *name_file = argument;
	OP_LOCAL(op_map_history) history = { 0 };
	uint64_t version;
	OP_AUTO_CLOSE int map = op_live_map_open(name_file->map, &history, &version);
	if (map < 0)
		return;
	op_worker_run(&(struct op_worker_call){ OP_WORKER_PERF_MAP, map, .queries = queries,
						.history = &history });
	op_live_map_poll(name_file->map);
	if (name_file->map->version != version)
		op_queries_forget(queries);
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
	if (!namers)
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
		if (flush->images.items[id].kind == OP_IMAGE_ANON)
			namers[id] = (struct op_namer){ name_file->is_jitdump ? ask_open_file
									      : ask_perf_map,
							name_file, &name_file->generations,
							cut_ns ? step_ns : 0, earliest_ns };
		else if (is_last_copy(name_file))
			namers[id] =
				(struct op_namer){ .ask = ask_open_file, .argument = name_file };
	}
	return op_names_save(flush, namers);
}
