/* Reads the copy of /proc/kallsyms in perf's build-id cache, to name kernel samples when there is
 * no vmlinux. */
#pragma once

#include "libop/model/image.h"

/* Adds the kernel's own functions to `out` as saved symbols, measured from the anchor. */
OP_MUST_CHECK struct op_error *op_kallsyms_load(const char *path, const struct op_anchor *anchor,
						struct op_image *out);
