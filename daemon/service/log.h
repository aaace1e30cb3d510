/* The log of a recorder, samples/PROGRAM.log. It moves to PROGRAM.log.old when it is full, so the
 * two together stay under 128 KiB. Any thread may write; a line that the disk refuses is dropped.
 */
#pragma once

#include "libop/base/error.h"

struct op_log;

/* `path` starts at the directory, which is borrowed and may be moved. */
OP_MUST_CHECK struct op_error *op_log_open(int dir_fd, const char *path, struct op_log **out);
void op_log_free(struct op_log *log);

/* Opens the file anew for each line, so it can be rotated or deleted at any time. */
OP_PRINTF(2) void op_log_say(struct op_log *log, const char *format, ...);
