/* Gives each flush its timeline, from its log, and keeps the logs of the last half minute.
 *
 * The daemon's timeline is thinned. The time around a mark or a stall is then stored again, in
 * full, from the logs that are kept here. An entry takes ten times the memory of a logged sample,
 * so that is done a few seconds at a time. All of this is for the writer's thread. */
#pragma once

#include "libop/model/log_timeline.h"

/* The time around a mark of which every sample is saved. */
#define OP_BEFORE_MARK_NS (30 * OP_SECOND_NS)
#define OP_AFTER_MARK_NS (5 * OP_SECOND_NS)

struct op_wanted_times {
	struct op_wanted_time *items;
	size_t count, capacity;
};

/* Set the first two members; the rest starts as zeroes. */
struct op_history {
	bool keeps_every_sample;
	uint64_t most_bytes; /* for the logs that are kept, and again for a flush's entries */

	/* Each has a log, and as much of a flush as gives the log its meaning. The oldest is first.
	 */
	OP_VEC(struct op_past_flush {
		struct op_session flush;
		uint64_t whole_from_ns; /* earlier samples have been dropped */
		uint64_t table_bytes;
	}) flushes;

	/* Both are in order of time, and do not overlap. */
	struct op_wanted_times wanted;
	struct op_wanted_times saved; /* of the wanted, what the session has had */

	uint64_t borrowed_contexts; /* see struct op_thinning_limits */
	struct op_span last_span;
	uint64_t dropped_ns; /* samples before this were dropped early, for want of memory */
	bool mark_is_short;  /* so a mark has lacked them; the caller may clear it */
};

void op_history_release(struct op_history *history);

/* Takes the log of a flush that has its names, and gives the flush a timeline. After a failure its
 * counts are whole. */
OP_MUST_CHECK struct op_error *op_history_add(struct op_history *history, struct op_session *flush);

/* Fills an empty session with the next few seconds that are wanted and not yet saved, as a flush
 * with no counts. Its span has no length, and the caller gives it its sequence number. The session
 * stays empty once there are none; only then may another flush be added. */
OP_MUST_CHECK struct op_error *op_history_take(struct op_history *history, struct op_session *out);

/* A new session has begun, which has none of what was saved. */
void op_history_forget_saved(struct op_history *history);

/* How many entries of a timeline fit in so much memory, with the room to sort and encode them. */
static inline size_t op_entries_within(uint64_t bytes)
{
	return (size_t)OP_MIN(OP_MAX(bytes / (2 * sizeof(struct op_timed)), 2048), 1 << 24);
}
