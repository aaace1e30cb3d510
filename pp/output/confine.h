/* Keeps output inside one directory, when its paths come from a session or a binary and so cannot
 * be trusted. Make each path safe with op_confine_name(), open its directory with
 * op_confine_open_directory(), and create the file relative to that. */
#pragma once

#include "libop/base/buffer.h"

/* Appends the path as a name that cannot lead out of a directory: relative, never empty, without
 * ".", and with "__" for each "..". */
OP_MUST_CHECK struct op_error *op_confine_name(const char *path, struct op_buffer *out);

/* Opens the directory below `top_fd` that the first `length` characters of such a name stand for,
 * making it and its parents. A link is not followed, and gives ENOTDIR or ELOOP. `top` is the path
 * of `top_fd`, for messages. */
OP_MUST_CHECK struct op_error *op_confine_open_directory(int top_fd, const char *top,
							 const char *name, size_t length, int *out);
