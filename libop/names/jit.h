/* The files in which runtimes name their generated code. Each reader streams a file that may be
 * hostile, growing or shrinking, and answers queries with what it finds. */
#pragma once

#include <stdio.h>

#include "libop/names/queries.h"

/* perf-PID.map has no times. Its first `settled_bytes` were there before the samples were taken. */
OP_MUST_CHECK struct op_error *op_read_perf_map(FILE *file, uint64_t settled_bytes,
						struct op_queries *queries);

/* jit-PID.dump, whose times are CLOCK_MONOTONIC unless it says otherwise. */
OP_MUST_CHECK struct op_error *op_read_jitdump(FILE *file, struct op_queries *queries);
