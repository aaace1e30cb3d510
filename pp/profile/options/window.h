/* --since and --until: which of a session's spans fall between two times. The forms of a time are
 * in oprofile-spec(7).
 *
 * A time such as "10m" means nothing without a session. So the loader parses the window, anchors it
 * to the session's list of spans, and then reads the session with op_window_takes() as a filter. */
#pragma once

#include "libop/model/session.h"

struct op_moment {
	enum op_moment_kind {
		OP_MOMENT_NONE,
		OP_MOMENT_AGO,         /* before the newest sample */
		OP_MOMENT_BOOT,        /* after the newest boot */
		OP_MOMENT_TIME_OF_DAY, /* op_window_anchor() makes it a clock time */
		OP_MOMENT_CLOCK,
	} kind;
	int64_t ns;
};

/* All zeroes takes everything. */
struct op_window {
	struct op_moment since;
	struct op_moment until;

	/* A clock that was set late dates the earlier spans of its boot too. */
	OP_TABLE(struct op_boot_clock {
		struct op_uuid key;
		int64_t wall_offset_ns;
	}) clocks;
	struct op_uuid newest_boot;
	struct op_span oldest, newest;
	bool skipped_undated; /* a span was left out because its clock was not set */
};

void op_window_release(struct op_window *window);

/* Either text may be NULL. */
OP_MUST_CHECK struct op_error *op_window_parse(const char *since, const char *until,
					       struct op_window *window);

/* Ties relative times to a session, of which only the recordings and spans are needed. */
OP_MUST_CHECK struct op_error *op_window_anchor(struct op_window *window,
						const struct op_session *session);

/* Whether the span overlaps the window, for op_read_options. */
bool op_window_takes(const struct op_span *span, const struct op_recording *recording,
		     void *window);

/* Spans cannot be split, so those that a window took may reach beyond it. This says how far.
 * The session holds only those spans. */
struct op_window_fit {
	double covered_s;
	double outside_s; /* the part of that which was not asked for */
	double longest_s; /* of the spans that stick out */
};
struct op_window_fit op_window_fit(struct op_window *window, const struct op_session *session);

struct op_time_text {
	char text[40];
};

/* A span's ends as --since and --until take them, rounded inward so as to choose no neighbour. */
struct op_span_bounds {
	char since[32];
	char until[32];
};

/* By span. The caller frees them. */
OP_MUST_CHECK struct op_error *op_window_bounds(const struct op_session *session,
						struct op_span_bounds **out);

/* Appends "from A to B": the time that a session's spans really cover. */
void op_window_describe(const struct op_session *session, struct op_buffer *out);
