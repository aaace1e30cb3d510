#include "daemon/task/mapped_open.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "daemon/task/synthesize.h"
#include "libop/base/file.h"
#include "libop/kernel/procfs.h"

enum {
	MOST_VDSO_BYTES = 256 << 10
};

/* These file systems give stat() another device number than perf records have, and overlayfs may
 * set an inode's high bits. */
static bool renumbers_files(int fd)
{
	const uint32_t overlay = 0x794c7630;
	const uint32_t btrfs = 0x9123683e;
	const uint32_t bcachefs = 0xca451a4e;
	struct statfs system;
	if (fstatfs(fd, &system))
		return false;
	const uint32_t type = (uint32_t)system.f_type;
	return type == overlay || type == btrfs || type == bcachefs;
}

static bool is_the_file(int fd, const struct stat *status, const struct op_file_id *file)
{
	if (!S_ISREG(status->st_mode))
		return false;
	if (!file->inode) /* an old kernel: the file's change time is all there is to go by */
		return true;
	if (status->st_ino == file->inode && major(status->st_dev) == file->device_major &&
	    minor(status->st_dev) == file->device_minor)
		return true;
	return (uint32_t)status->st_ino == (uint32_t)file->inode && renumbers_files(fd);
}

/* O_PATH has no effect on a device or a FIFO, and pins the file while it is checked. */
OP_PRINTF(3)
static int try_path(const struct op_file_id *file, struct stat *status, const char *format, ...)
{
	OP_AUTO_FREE char *path = OP_FORMAT_ARGUMENTS(format);
	OP_AUTO_CLOSE int pinned = path ? open(path, O_PATH | O_CLOEXEC) : -1;
	if (pinned < 0 || fstat(pinned, status) || !is_the_file(pinned, status, file))
		return -1;
	return op_file_reopen(pinned, O_RDONLY);
}

static int open_through(uint32_t task, const char *path, const struct op_file_id *file,
			struct op_mapped_at where, struct stat *status)
{
	int fd = -1;
	/* The task may have run exec since, so these links are of use only with an inode to
	 * check. */
	if (file->inode && where.end)
		fd = try_path(file, status, "/proc/%" PRIu32 "/map_files/%" PRIx64 "-%" PRIx64,
			      task, where.start, where.end);
	if (file->inode && fd < 0)
		fd = try_path(file, status, "/proc/%" PRIu32 "/exe", task);
	return fd >= 0 ? fd : try_path(file, status, "/proc/%" PRIu32 "/root%s", task, path);
}

int op_mapped_open(const char *path, const struct op_file_id *file, struct op_mapped_at where,
		   struct stat *status)
{
	int fd = open_through(where.tid, path, file, where, status);
	if (fd < 0 && where.pid != where.tid)
		fd = open_through(where.pid, path, file, where, status);
	return fd >= 0 || path[0] != '/' ? fd : try_path(file, status, "%s", path);
}

static struct op_error *note_vdso(void *argument, const struct op_record *record)
{
	if (record->kind == OP_RECORD_MAPPING &&
	    record->mapping.start == getauxval(AT_SYSINFO_EHDR))
		*(uint64_t *)argument = record->mapping.length;
	return NULL;
}

static bool own_vdso(struct op_buffer *out)
{
	uint64_t length = 0;
	op_error_free(op_synthesize_process((uint32_t)getpid(), note_vdso, &length));
	if (length) /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives it as a number */
		op_buffer_append(out, (const void *)getauxval(AT_SYSINFO_EHDR), (size_t)length);
	return length && !out->failed;
}

bool op_mapped_vdso(struct op_mapped_at where, struct op_buffer *out)
{
	const bool wide = where.start >> 32;
	if (wide == (sizeof(void *) == 8) && own_vdso(out))
		return true;
	if (where.end - where.start > MOST_VDSO_BYTES)
		return false;

	OP_AUTO_CLOSE int memory = op_procfs_open(where.tid, "mem", O_RDONLY);
	const size_t size = (size_t)(where.end - where.start);
	uint8_t *room = memory < 0 ? NULL : op_buffer_extend(out, size);
	if (!room)
		return false;
	OP_SCOPED(op_error) err = op_file_pread(memory, "the vDSO", where.start, room, size);
	return !err;
}

struct op_python_stubs op_mapped_python_stubs(uint32_t tid)
{
	struct op_python_stubs stubs = { 0 };
	OP_AUTO_CLOSE const int memory = op_procfs_open(tid, "mem", O_RDONLY);
	char path[32];
	OP_SET_TEXT(path, "/proc/%" PRIu32 "/maps", tid);
	OP_AUTO_FCLOSE FILE *maps = memory < 0 ? NULL : fopen(path, "re");
	OP_AUTO_FREE char *text = NULL;
	for (size_t capacity = 0; maps && !stubs.stride && getline(&text, &capacity, maps) > 0;) {
		struct op_maps_line line;
		uint8_t head[OP_PYTHON_HEAD_BYTES];
		if (op_maps_line_parse(text, &line) && line.executable && !line.writable &&
		    !line.inode &&
		    op_python_may_hold_stubs(
			    &(struct op_mapping){ .start = line.start, .end = line.end }) &&
		    pread(memory, head, sizeof head, (off_t)line.start) == sizeof head)
			stubs = op_python_stubs_in(head);
	}
	return stubs;
}
