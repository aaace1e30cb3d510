/* Looks up the kernel's tracepoints, named SUBSYSTEM:EVENT as perf names them, so that they can
 * be sampled like other events. They need no counters. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/buffer.h"

/* Whether these could be the two halves of a tracepoint's name. */
bool op_tracepoint_is_name(const char *subsystem, const char *event);

/* Its number for perf_event_open(), which varies by boot, from the tracefs under `root`. */
OP_MUST_CHECK struct op_error *op_tracepoint_id(const char *root, const char *name, uint64_t *out);

/* Appends the text of its `format` file, for libop/kernel/trace_format.h. */
OP_MUST_CHECK struct op_error *op_tracepoint_format(const char *root, const char *name,
						    struct op_buffer *out);
