#include "libop/model/flush_ranges.h"

struct op_flush_range op_flush_range_of(const struct op_session *session,
					const struct op_span *span)
{
	return (struct op_flush_range){ session->recordings.items[span->recording].uuid,
					span->first_sequence, span->last_sequence };
}

void op_flush_ranges_release(struct op_flush_ranges *ranges)
{
	op_vec_release(ranges);
}

struct op_error *op_flush_ranges_add(struct op_flush_ranges *ranges, struct op_flush_range range,
				     uint32_t id)
{
	return op_vec_push(ranges, (struct op_numbered_range){ range, id });
}

static int compare_firsts(const void *a, const void *b)
{
	const struct op_numbered_range *x = a;
	const struct op_numbered_range *y = b;
	const int order = memcmp(&x->range.uuid, &y->range.uuid, sizeof x->range.uuid);
	return order ? order : OP_ORDER(x->range.first, y->range.first);
}

void op_flush_ranges_sort(struct op_flush_ranges *ranges)
{
	op_vec_sort(ranges, compare_firsts);
}

struct op_error *op_flush_ranges_add_spans(struct op_flush_ranges *ranges,
					   const struct op_session *session)
{
	for (uint32_t i = 0; i < session->spans.count; i++)
		OP_TRY(op_flush_ranges_add(
			ranges, op_flush_range_of(session, &session->spans.items[i]), i));
	op_flush_ranges_sort(ranges);
	return NULL;
}

bool op_flush_range_same_recording(const struct op_flush_range *a, const struct op_flush_range *b)
{
	return !memcmp(&a->uuid, &b->uuid, sizeof a->uuid);
}

/* The last one of the range's recording that starts at or before a flush, or NULL. */
static const struct op_numbered_range *up_to(const struct op_flush_ranges *ranges,
					     const struct op_flush_range *range, uint64_t flush)
{
	const struct op_numbered_range key = { .range = { range->uuid, flush, flush } };
	const size_t before =
		OP_COUNT_LEADING(at, ranges->count, compare_firsts(&ranges->items[at], &key) <= 0);
	const struct op_numbered_range *found = before ? &ranges->items[before - 1] : NULL;
	return found && op_flush_range_same_recording(&found->range, range) ? found : NULL;
}

bool op_flush_ranges_overlap(const struct op_flush_ranges *ranges,
			     const struct op_flush_range *range)
{
	const struct op_numbered_range *found = up_to(ranges, range, range->last);
	return found && found->range.last >= range->first;
}

bool op_flush_ranges_cover(const struct op_flush_ranges *ranges, const struct op_flush_range *range)
{
	for (uint64_t flush = range->first;;) {
		const struct op_numbered_range *found = up_to(ranges, range, flush);
		if (!found || found->range.last < flush)
			return false;
		if (found->range.last >= range->last)
			return true;
		flush = found->range.last + 1;
	}
}

uint32_t op_flush_ranges_holder(const struct op_flush_ranges *ranges,
				const struct op_flush_range *range)
{
	const struct op_numbered_range *found = up_to(ranges, range, range->first);
	return found && found->range.last >= range->last ? found->id : OP_NONE;
}
