/* Finds the seconds of a timeline that stand out from the time around them.
 *
 * A second stands out if some part of the machine's work was much larger in it than in the median
 * second around: by a quarter of a CPU, by more than that part usually varies, and by more than
 * chance. The parts are the whole, each command and thread name, and each place in the code, so a
 * spike is found even on a machine that was already saturated. A rise that comes back several times
 * within minutes is the usual load. Idle samples and waits are not work, nor is the recorder's
 * start.
 *
 * Where the timeline's steps are longer than a second, they take the place of seconds. */
#pragma once

#include "libop/model/session.h"

/* Consecutive seconds that stand out. */
struct op_unusual {
	uint32_t span;     /* of the first interval that it touches */
	uint64_t start_ns; /* whole seconds of CLOCK_BOOTTIME, unless an interval ends first */
	uint64_t end_ns;
	double excess; /* about how many seconds of CPU time its part had more than usual */
};

struct op_unusuals {
	struct op_unusual *items;
	size_t count;
	size_t capacity;
};

void op_unusuals_release(struct op_unusuals *found);

/* Appends what stands out in the session's timeline, each recording's in order of time. It judges
 * by the intervals that are there, which must not overlap: the more of the minutes around a second
 * it is given, the better it tells a spike from a load that comes back. */
OP_MUST_CHECK struct op_error *op_unusual_find(const struct op_session *session,
					       struct op_unusuals *found);

/* The same, with a number for the function of each leaf frame. Without it, places in the code are
 * blocks of offsets, in which two small functions can hide each other. */
OP_MUST_CHECK struct op_error *op_unusual_find_by_function(const struct op_session *session,
							   const uint32_t *functions,
							   struct op_unusuals *found);
