/* Writes a finished report or export to the file that -o names. The file is replaced whole or not
 * at all, and never if it holds something that cannot be made again, such as a recording. */
#pragma once

#include "libop/base/file.h"

/* "-" is standard output. A device or a pipe is written to, and a link is followed. A file is
 * replaced by renaming where that can be done, but a binary, a file of a session or a
 * perf.data is refused: it was named by mistake. */
OP_MUST_CHECK struct op_error *op_output_write(const char *path, const struct op_buffer *contents);

/* The same for output that is too big to hold. `fill` may be called a second time, to start again.
 * It hands each piece to op_output_send(), which empties the buffer, and fails if a signal is
 * waiting to end the program. */
OP_MUST_CHECK struct op_error *op_output_stream(const char *path, op_file_filler *fill,
						const void *argument);
OP_MUST_CHECK struct op_error *op_output_send(int fd, const char *name, struct op_buffer *pending);
