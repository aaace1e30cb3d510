#include "daemon/names/name_file.h"

#include <fcntl.h>
#include <inttypes.h>

#include "daemon/task/mapped_open.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/kernel/procfs.h"

void op_name_file_free(struct op_name_file *source)
{
	if (!source)
		return;
	op_close_scoped(&source->fd);
	op_live_map_free(source->map);
	op_generations_release(&source->generations);
	free(source->path);
	free(source);
}

static struct op_name_file *new_source(void)
{
	struct op_name_file *source = malloc(sizeof *source);
	if (source)
		*source = (struct op_name_file){ .fd = -1 };
	return source;
}

struct op_name_file *op_name_file_of_binary(int fd, const char *path, const struct stat *status)
{
	struct stat root;
	const bool in_sight = op_file_is_at(path, status);
	if (in_sight && (stat("/", &root) || root.st_dev != status->st_dev))
		return NULL;
	OP_SCOPED(op_name_file) source = new_source();
	if (!source || op_text_set(&source->path, in_sight ? path : NULL))
		return NULL;
	source->status = *status;
	source->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return source->fd < 0 ? NULL : OP_MOVE(source);
}

bool op_name_file_is_last_copy(const struct op_name_file *source)
{
	struct stat now;
	return !(source->path && op_file_is_at(source->path, &source->status)) &&
	       !fstat(source->fd, &now) && now.st_size == source->status.st_size &&
	       op_timespec_ns(now.st_mtim) == op_timespec_ns(source->status.st_mtim);
}

struct op_name_file *op_name_file_of_process(struct op_mapped_at where, const char *dump_path,
					     const struct op_file_id *dump)
{
	OP_SCOPED(op_name_file) source = new_source();
	struct op_thread_status leader;
	struct op_process_stat process;
	if (!source || !op_process_stat_read("", where.pid, &process) ||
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
	if (jitdump >= 0 && op_is_owners_own(&status, writer.owner)) {
		source->fd = op_move_fd(&jitdump);
		source->is_jitdump = true;
		return OP_MOVE(source);
	}

	const uint32_t tasks[] = { where.pid, where.tid };
	int tmp_fd = -1;
	for (size_t i = 0; tmp_fd < 0 && i < OP_COUNT_OF(tasks); i++) {
		char path[48];
		(void)snprintf(path, sizeof path, "/proc/%" PRIu32 "/root/tmp", tasks[i]);
		tmp_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	}
	source->map = tmp_fd < 0 ? NULL : op_live_map_new(&writer, tmp_fd);
	return source->map ? OP_MOVE(source) : NULL;
}
