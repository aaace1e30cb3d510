/* A copy of /proc/kallsyms, as perf keeps one in its cache. */
#pragma once

#include "libop/model/image.h"

/* Adds the kernel's own functions to `out` as saved symbols, measured from the anchor. */
OP_MUST_CHECK struct op_error *op_kallsyms_load(const char *path, const struct op_anchor *anchor,
						struct op_image *out);
