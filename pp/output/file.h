/* Putting a finished profile where it was asked for, whole or not at all. */
#pragma once

#include "libop/base/buffer.h"

/* An error if a binary, a file of a session or a perf.data is there: -o with its name is a slip. */
OP_MUST_CHECK struct op_error *op_output_check_overwrite(const char *path);

/* "-" is standard output. A device or a pipe is written to, and a link is followed. A file is
 * replaced by renaming where that can be done, unless op_output_check_overwrite() objects. */
OP_MUST_CHECK struct op_error *op_output_write(const char *path, const struct op_buffer *contents);
