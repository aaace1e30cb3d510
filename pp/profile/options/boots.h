/* Places the times of a session, which are each in the CLOCK_BOOTTIME of some boot, on one axis and
 * on the wall clock, and writes them out. */
#pragma once

#include "libop/model/session.h"

struct op_boot {
	struct op_uuid key;
	bool dated; /* a clock that was set late dates the earlier spans of its boot too */
	int64_t wall_offset_ns;
	int64_t start_ns, end_ns; /* of its spans */
	int64_t axis_offset_ns;   /* time since the start of the session, minus boot time */
};

struct op_boots {
	OP_TABLE(struct op_boot) all; /* oldest first */
	struct op_uuid newest_boot;
	struct op_span oldest, newest; /* dated */
};

/* Only the session's recordings and spans are needed. Where a boot has no clock, the order in which
 * the spans were stored decides. */
OP_MUST_CHECK struct op_error *op_boots_scan(struct op_boots *boots,
					     const struct op_session *session);
void op_boots_release(struct op_boots *boots);

/* Stored times are untrusted: this keeps their sums from overflowing. */
int64_t op_bounded_ns(int64_t ns);

/* A span and its recording, which together say what a boot time means. */
struct op_clock {
	const struct op_span *span;
	const struct op_recording *recording;
};

static inline struct op_clock op_clock_of(const struct op_session *session,
					  const struct op_span *span)
{
	return (struct op_clock){ span, &session->recordings.items[span->recording] };
}

/* How many boots before the newest it is. */
size_t op_boots_age(const struct op_boots *boots, struct op_clock clock);

int64_t op_boots_elapsed_ns(const struct op_boots *boots, struct op_clock clock, uint64_t boot_ns);

/* False if the boot has no date. */
bool op_boots_wall_ns(const struct op_boots *boots, struct op_clock clock, uint64_t boot_ns,
		      int64_t *wall_ns);

/* A time as --since and --until take it. */
struct op_time_text {
	char text[48];
};

/* To the nearest millisecond: a date and time, or else a time since boot. */
struct op_time_text op_boots_time_text(const struct op_boots *boots, struct op_clock clock,
				       uint64_t boot_ns);
struct op_time_text op_elapsed_time_text(int64_t elapsed_ns);

/* A span's ends in whole seconds, rounded inward so as to choose no neighbour. */
void op_boots_span_text(const struct op_boots *boots, struct op_clock clock,
			struct op_time_text *since, struct op_time_text *until);

/* Appends "from A to B" for people: the time that the session's spans cover. */
void op_describe_session_time(const struct op_session *session, bool milliseconds,
			      struct op_buffer *out);
