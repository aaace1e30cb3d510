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
		return op_file_replace(to, to, 0640, &bytes);
	if (there.size == bytes.size && !memcmp(there.bytes, bytes.bytes, bytes.size))
		return NULL;
	return op_error_suggest(
		op_error_new("%s holds other samples, and was left as it is", to),
		"add whole sessions instead: opimport --session-dir=DIR SESSION...");
}
