#include "pp/import/by_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/base/text.h"

#define OPROFILE_1_MAGIC "DAE\n"

enum {
	MOST_BYTES = 1 << 30
};

static struct op_error *write_new(const char *path, const struct op_buffer *bytes)
{
	OP_AUTO_FREE char *temporary = op_text_format("%s.XXXXXX", path);
	if (!temporary)
		return op_error_no_memory();
	OP_AUTO_CLOSE int fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		return op_error_suggest(op_error_sys(errno, "cannot create %s", path),
					"make its directory first");
	struct op_error *err = op_file_write(fd, path, bytes->bytes, bytes->size);
	if (!err && (fchmod(fd, 0640) || fsync(fd) || rename(temporary, path)))
		err = op_error_sys(errno, "cannot write %s", path);
	if (err)
		unlink(temporary);
	return err;
}

struct op_error *op_import_by_file(const char *abi, const char *from, const char *to)
{
	if (access(abi, R_OK))
		return op_error_suggest(op_error_sys(errno, "cannot read %s", abi),
					"copy the file abi from the board's session directory");
	OP_LOCAL(op_buffer) bytes = { 0 };
	OP_TRY(op_file_read(AT_FDCWD, from, MOST_BYTES, &bytes));
	if (op_text_starts_with(op_buffer_text(&bytes), OPROFILE_1_MAGIC))
		return op_error_suggest(op_error_new("%s is in OProfile's old binary format", from),
					"read it with the OProfile that wrote it, or record again");

	OP_LOCAL(op_buffer) there = { 0 };
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, to, MOST_BYTES, &there);
	if (err && err->errnum != ENOENT)
		return OP_MOVE(err);
	if (!there.size)
		return write_new(to, &bytes);
	if (there.size == bytes.size && !memcmp(there.bytes, bytes.bytes, bytes.size))
		return NULL;
	return op_error_suggest(
		op_error_new("%s holds other samples, and was left as it is", to),
		"add whole sessions instead: opimport --session-dir=DIR SESSION...");
}
