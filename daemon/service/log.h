/* The log of a recorder, samples/PROGRAM.log. It moves to PROGRAM.log.old when it is full, so the
 * two together stay under 128 KiB. Any thread may write; a line that the disk refuses is dropped.
 */
#pragma once

#include <pthread.h>

#include "libop/base/scope.h"

struct op_log {
	pthread_mutex_t mutex;
	int dir_fd;       /* borrowed; the directory may be moved */
	const char *path; /* borrowed; it starts at that directory */
};

/* Opens the file anew for each line, so it can be rotated or deleted at any time. */
OP_PRINTF(2) void op_log_say(struct op_log *log, const char *format, ...);
