/* Gives up detail in a timeline, and keeps its totals.
 *
 * The samples of each step are first grouped by context, and every context keeps its exact total.
 * Then a few samples of each are drawn, by their weight, to stand for the rest. So the figure for
 * a function, a stack or a thread is an unbiased estimate, however often it is thinned again.
 * The draws follow from the timeline itself: the same one is always thinned in the same way. */
#pragma once

#include "libop/model/session.h"

/* The most detail that an interval may keep. The limits are for each event in each step. All zeroes
 * changes nothing. */
struct op_thinning_limits {
	uint64_t step_ns;  /* is ignored unless it is a multiple of the interval's */
	uint32_t samples;  /* about so many, but at least one for each context; 0 is no limit */
	uint32_t one_in;   /* and about one in so many of the samples that were counted */
	uint32_t contexts; /* any more are joined, as context_limit.h says; 0 is no limit */
	bool only_names;   /* no samples at all: a total for each context */

	/* If set, `contexts` is an average: a busy step borrows more, and quiet ones repay them.
	 * This is what is owed. It starts at 0, and is carried from one flush to the next. */
	uint64_t *borrowed;
};

/* The samples that the daemon keeps of an ordinary second, for each CPU that is busy all through
 * it. */
#define OP_SAMPLES_A_CPU_SECOND 20

/* The most that it keeps of such a second, whatever the event's rate and the number of names. */
static inline struct op_thinning_limits op_usual_limits(uint32_t cpu_count, uint64_t *borrowed)
{
	const uint32_t cpus = OP_MAX(cpu_count, 1);
	const uint32_t contexts = 8 + 4 * cpus;
	return (struct op_thinning_limits){ .samples = OP_SAMPLES_A_CPU_SECOND * cpus + contexts,
					    .contexts = contexts,
					    .borrowed = borrowed };
}

/* Thins each interval to the limits at its position in `limits`, and sets its step and `thinning`.
 * An interval that loses a sample or a name also keeps only totals of idle time.
 *
 * Intervals keep their positions, and entries are left as op_timeline_sort() leaves them. Contexts
 * and frames that nothing refers to any more stay in the session. */
OP_MUST_CHECK struct op_error *op_timeline_thin(struct op_session *session,
						const struct op_thinning_limits *limits);
