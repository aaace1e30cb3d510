#include "libop/store/mark.h"

#include <fcntl.h>
#include <sys/stat.h>

static void put_place(struct op_directory dir, struct op_buffer *out)
{
	struct stat status = { 0 };
	(void)fstat(dir.fd, &status);
	op_buffer_le64(out, status.st_dev);
	op_buffer_le64(out, status.st_ino);
}

enum op_mark op_mark_read(struct op_directory dir)
{
	OP_AUTO_CLOSE int fd = -1;
	uint64_t size = 0;
	op_error_free(op_directory_read(dir, OP_MARK_NAME, &fd, &size));
	if (fd < 0)
		return OP_MARK_NONE;
	OP_LOCAL(op_buffer) here = { 0 };
	put_place(dir, &here);
	uint8_t there[2 * sizeof(uint64_t)];
	const bool copied = here.size == sizeof there &&
			    pread(fd, there, sizeof there, 0) == sizeof there &&
			    memcmp(here.bytes, there, sizeof there) != 0;
	return copied ? OP_MARK_COPIED : OP_MARK_HERE;
}

/* The contents need no sync: if a power cut takes them, what is left says just that. */
struct op_error *op_mark_set(struct op_directory dir, bool killed)
{
	OP_AUTO_CLOSE int fd = -1;
	OP_TRY(op_directory_create(dir, OP_MARK_NAME, &fd));
	OP_LOCAL(op_buffer) place = { 0 };
	put_place(dir, &place);
	if (!killed)
		OP_TRY(op_directory_write(dir, OP_MARK_NAME, fd, &place));
	return op_directory_sync(dir);
}

struct op_error *op_mark_clear(struct op_directory dir)
{
	if (faccessat(dir.fd, OP_MARK_NAME, F_OK, 0))
		return NULL;
	OP_TRY(op_directory_remove(dir, OP_MARK_NAME));
	return op_directory_sync(dir);
}
