/* Writes a finished report or export to the file that -o names. The file is replaced whole or not
 * at all, and never if it holds something that cannot be made again, such as a recording. */
#pragma once

#include "libop/base/buffer.h"

/* "-" is standard output. A device or a pipe is written to, and a link is followed. A file is
 * replaced by renaming where that can be done, but a binary, a file of a session or a
 * perf.data is refused: it was named by mistake. */
OP_MUST_CHECK struct op_error *op_output_write(const char *path, const struct op_buffer *contents);
