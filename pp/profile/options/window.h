/* --since and --until: which time of each span lies between two moments.
 *
 * A time such as "10m" means nothing without a session. So the loader parses the window, anchors it
 * to the session's spans and marks, and then reads what lies in op_window_range(). */
#pragma once

#include "pp/profile/options/marks.h"
#include "pp/profile/options/moment.h"

/* All zeroes takes everything. */
struct op_window {
	struct op_moment since;
	struct op_moment until;

	/* Of the whole session, once the window is anchored. */
	struct op_boots boots;
	struct op_marks marks;
	struct op_strings notes; /* which of some repeated marks was taken */
};

void op_window_release(struct op_window *window);

/* Either text may be NULL. They are borrowed until the window is anchored. */
OP_MUST_CHECK struct op_error *op_window_parse(const char *since, const char *until,
					       struct op_window *window);

/* Ties relative times to a session, of which only the recordings, spans and marks are needed.
 * Refuses a window that ends before it begins. */
OP_MUST_CHECK struct op_error *op_window_anchor(struct op_window *window,
						const struct op_session *session);

/* The window in the boot time of one span. It may reach beyond the span, or miss it. */
struct op_window_range {
	uint64_t since_ns;
	uint64_t until_ns;
	bool undated; /* it takes nothing, because the span's clock was not set */
};
struct op_window_range op_window_range(const struct op_window *window, struct op_clock clock);

static inline bool op_window_overlaps(struct op_window_range range, uint64_t start_ns,
				      uint64_t end_ns)
{
	return range.since_ns <= range.until_ns && end_ns > range.since_ns &&
	       start_ns < range.until_ns;
}

/* Reports print times to the millisecond, and those must choose no sliver of a neighbour. So a time
 * that rounds to an end of a span or step becomes that end. */
uint64_t op_window_snap(uint64_t time_ns, uint64_t start_ns, uint64_t end_ns);
