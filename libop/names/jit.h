/* Readers for the two kinds of file in which runtimes name their generated code: perf maps and
 * jitdumps. Each streams a file that may be hostile, growing or shrinking, and answers queries
 * with what it finds. If it cannot read all that bears on a query, that query gets no answer. */
#pragma once

#include <stdio.h>

#include "libop/names/queries.h"

struct op_map_growth {
	uint64_t size;                   /* the bytes from the last size up to this one */
	uint64_t earliest_ns, latest_ns; /* were written between these */
};

/* A perf map has no times, so the recorder notes when it grows. */
struct op_map_history {
	uint64_t first_byte;     /* what comes before is another process's */
	uint64_t from_ns, to_ns; /* it says nothing of samples outside these */
	OP_VEC(struct op_map_growth) growths;
};

static inline void op_map_history_release(struct op_map_history *history)
{
	op_vec_release(&history->growths);
}

void op_map_history_encode(const struct op_map_history *history, struct op_buffer *out);
OP_MUST_CHECK struct op_error *op_map_history_decode(struct op_cursor *in,
						     struct op_map_history *history);

/* perf-PID.map. With a NULL history, any line may have been written at any time. */
OP_MUST_CHECK struct op_error *op_read_perf_map(FILE *file, const struct op_map_history *history,
						struct op_queries *queries);

/* jit-PID.dump, whose times are CLOCK_MONOTONIC unless it says otherwise. */
OP_MUST_CHECK struct op_error *op_read_jitdump(FILE *file, struct op_queries *queries);
