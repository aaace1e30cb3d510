/* A range of flushes identifies a span in any session: by the UUID of its recording, and its first
 * and last sequence numbers. Sets of ranges are used to find out whether two sessions hold the same
 * samples. Add the ranges, sort them, and then look them up. */
#pragma once

#include "libop/model/session.h"

struct op_flush_range {
	struct op_uuid uuid;
	uint64_t first;
	uint64_t last;
};

struct op_flush_range op_flush_range_of(const struct op_session *session,
					const struct op_span *span);

/* Ranges that share no flush, each with a number. All zeroes is an empty set. */
struct op_flush_ranges {
	struct op_numbered_range {
		struct op_flush_range range;
		uint32_t id;
	} * items;
	size_t count;
	size_t capacity;
};

void op_flush_ranges_release(struct op_flush_ranges *ranges);
OP_MUST_CHECK struct op_error *op_flush_ranges_add(struct op_flush_ranges *ranges,
						   struct op_flush_range range, uint32_t id);

/* By UUID and then first flush. To be called between adding and looking up. */
void op_flush_ranges_sort(struct op_flush_ranges *ranges);

/* Adds the range of each span, numbered with the span's id, and sorts. */
OP_MUST_CHECK struct op_error *op_flush_ranges_add_spans(struct op_flush_ranges *ranges,
							 const struct op_session *session);

bool op_flush_range_same_recording(const struct op_flush_range *a, const struct op_flush_range *b);
bool op_flush_ranges_overlap(const struct op_flush_ranges *ranges,
			     const struct op_flush_range *range);

/* Whether every flush of the range is in one or another. */
bool op_flush_ranges_cover(const struct op_flush_ranges *ranges,
			   const struct op_flush_range *range);

/* The number of the one that holds the whole range, or OP_NONE. */
uint32_t op_flush_ranges_holder(const struct op_flush_ranges *ranges,
				const struct op_flush_range *range);
