/* Weighted interval scheduling: in the order of their ends, the best choice among the first n
 * claims either leaves out the nth, or adds it to the best among those that end before it starts.
 */
#include "libop/store/directory/overlaps.h"

struct choice {
	uint64_t flushes;
	uint64_t own_flushes; /* those of source 0 */
	size_t rest;          /* how many claims are still to be decided after this one */
	bool takes_last;
};

void op_claims_release(struct op_claims *claims)
{
	op_vec_release(claims);
}

static int compare_ends(const void *a, const void *b)
{
	const struct op_claim *x = a;
	const struct op_claim *y = b;
	int order = memcmp(&x->range.uuid, &y->range.uuid, sizeof x->range.uuid);
	order = order ? order : OP_ORDER(x->range.last, y->range.last);
	order = order ? order : OP_ORDER(x->source, y->source);
	return order ? order : OP_ORDER(x->span, y->span);
}

/* How many of the claims before the nth end before it starts. */
static size_t ended_before(const struct op_claim *claims, size_t n)
{
	return OP_COUNT_LEADING(at, n, claims[at].range.last < claims[n].range.first);
}

static void choose_within_recording(struct op_claim *claims, size_t count,
				    const struct op_flush_ranges *held, struct choice *best)
{
	best[0] = (struct choice){ 0 };
	for (size_t n = 0; n < count; n++) {
		const size_t rest = ended_before(claims, n);
		const uint64_t flushes = claims[n].range.last - claims[n].range.first + 1;
		const struct choice with = { best[rest].flushes + flushes,
					     best[rest].own_flushes +
						     (claims[n].source ? 0 : flushes),
					     rest, true };
		const struct choice without = { best[n].flushes, best[n].own_flushes, n, false };
		const bool better = with.flushes != without.flushes
					    ? with.flushes > without.flushes
					    : with.own_flushes > without.own_flushes;
		best[n + 1] =
			better && !op_flush_ranges_overlap(held, &claims[n].range) ? with : without;
	}
	for (size_t n = count; n; n = best[n].rest)
		claims[n - 1].taken = best[n].takes_last;
}

struct op_error *op_claims_choose(struct op_claims *claims, struct op_flush_ranges *held)
{
	OP_AUTO_FREE struct choice *best = calloc(claims->count + 1, sizeof *best);
	if (!best)
		return op_error_no_memory();
	op_vec_sort(claims, compare_ends);
	for (size_t first = 0, end = 0; first < claims->count; first = end) {
		while (end < claims->count &&
		       op_flush_range_same_recording(&claims->items[end].range,
						     &claims->items[first].range))
			end++;
		choose_within_recording(claims->items + first, end - first, held, best);
	}
	OP_VEC_EACH(claim, claims)
		if (claim->taken)
			OP_TRY(op_flush_ranges_add(held, claim->range, 0));
	op_flush_ranges_sort(held);
	return NULL;
}
