#include "daemon/names/name_file.h"

#include <fcntl.h>
#include <inttypes.h>

#include "daemon/task/mapped_open.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/kernel/procfs.h"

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

bool op_name_file_is_last_copy(const struct op_name_file *name_file)
{
	struct stat now;
	return !(name_file->path && op_file_is_at(name_file->path, &name_file->status)) &&
	       !fstat(name_file->fd, &now) && now.st_size == name_file->status.st_size &&
	       op_timespec_ns(now.st_mtim) == op_timespec_ns(name_file->status.st_mtim);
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

	const uint32_t tasks[] = { where.pid, where.tid };
	int tmp_fd = -1;
	for (size_t i = 0; tmp_fd < 0 && i < OP_COUNT_OF(tasks); i++) {
		char path[48];
		(void)snprintf(path, sizeof path, "/proc/%" PRIu32 "/root/tmp", tasks[i]);
		tmp_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	}
	name_file->map = tmp_fd < 0 ? NULL : op_live_map_new(&writer, tmp_fd);
	return name_file->map ? OP_MOVE(name_file) : NULL;
}
