/* Gives the flushes of month.c a timeline, thinned as a default daemon thins it, and checks what a
 * session has kept of it. */
#pragma once

#include "libop/model/session.h"

#define MONTH_CPUS 2
#define MONTH_SPIKE_SECONDS 2
#define MONTH_SPIKE_FUNCTION "the_spike"

/* Adds the one interval of a flush that has its span. */
OP_MUST_CHECK struct op_error *month_timeline_begin(struct op_session *flush);

/* Spreads a stack's samples evenly over so many seconds of the flush, from `first` on. */
OP_MUST_CHECK struct op_error *month_timeline_add(struct op_session *flush,
						  const struct op_stack *stack, uint32_t thread,
						  uint32_t first, uint32_t seconds, unsigned *seed);
OP_MUST_CHECK struct op_error *month_timeline_thin(struct op_session *flush, uint64_t *borrowed);

/* Prints how much is left, and fails if an entry has been lost or doubled. */
OP_MUST_CHECK struct op_error *month_timeline_report(const char *path);
