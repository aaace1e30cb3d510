/* op_union_plan() chooses the spans of a union. Copies of a recording may have joined their spans
 * differently, so it takes those that hold the most flushes with none twice. */
#include <inttypes.h>

#include "libop/store/directory/union.h"

struct candidate {
	struct op_flush_range range;
	uint32_t input; /* of equal choices, input 0 wins, and then the earlier candidate */
	uint32_t span;
	bool taken;
};

typedef OP_VEC(struct candidate) candidate_list;

struct choice {
	uint64_t flushes;
	uint64_t own_flushes; /* those of input 0 */
	size_t rest;          /* how many candidates are still to be decided after this one */
	bool takes_last;
};

static int compare_ends(const void *a, const void *b)
{
	const struct candidate *x = a;
	const struct candidate *y = b;
	int order = memcmp(&x->range.uuid, &y->range.uuid, sizeof x->range.uuid);
	order = order ? order : OP_ORDER(x->range.last, y->range.last);
	order = order ? order : OP_ORDER(x->input, y->input);
	return order ? order : OP_ORDER(x->span, y->span);
}

/* How many of the candidates before the nth end before it starts. */
static size_t ended_before(const struct candidate *candidates, size_t n)
{
	return OP_COUNT_LEADING(at, n, candidates[at].range.last < candidates[n].range.first);
}

/* Weighted interval scheduling: in the order of their ends, the best choice among the first n
 * candidates either leaves out the nth, or adds it to the best among those that end before it
 * starts. */
static void choose_within_recording(struct candidate *candidates, size_t count,
				    const struct op_flush_ranges *held, struct choice *best)
{
	best[0] = (struct choice){ 0 };
	for (size_t n = 0; n < count; n++) {
		const size_t rest = ended_before(candidates, n);
		const uint64_t flushes = candidates[n].range.last - candidates[n].range.first + 1;
		const struct choice with = { best[rest].flushes + flushes,
					     best[rest].own_flushes +
						     (candidates[n].input ? 0 : flushes),
					     rest, true };
		const struct choice without = { best[n].flushes, best[n].own_flushes, n, false };
		const bool better = with.flushes != without.flushes
					    ? with.flushes > without.flushes
					    : with.own_flushes > without.own_flushes;
		best[n + 1] = better && !op_flush_ranges_overlap(held, &candidates[n].range)
				      ? with
				      : without;
	}
	for (size_t n = count; n; n = best[n].rest)
		candidates[n - 1].taken = best[n].takes_last;
}

/* Reorders the candidates, and adds to `held` the best of those that overlap nothing in it.
 */
static struct op_error *choose_plain(candidate_list *candidates, struct op_flush_ranges *held)
{
	OP_AUTO_FREE struct choice *best = calloc(candidates->count + 1, sizeof *best);
	if (!best)
		return op_error_no_memory();
	op_vec_sort(candidates, compare_ends);
	for (size_t first = 0, end = 0; first < candidates->count; first = end) {
		while (end < candidates->count &&
		       op_flush_range_same_recording(&candidates->items[end].range,
						     &candidates->items[first].range))
			end++;
		choose_within_recording(candidates->items + first, end - first, held, best);
	}
	OP_VEC_EACH(candidate, candidates)
		if (candidate->taken)
			OP_TRY(op_flush_ranges_add(held, candidate->range, 0));
	op_flush_ranges_sort(held);
	return NULL;
}

/* A span that is taken, and what to sort it by. */
struct pick {
	uint64_t major, minor;
	uint32_t input;
	uint32_t span;
};

typedef OP_VEC(struct pick) picks;

static int compare_picks(const void *a, const void *b)
{
	const struct pick *x = a;
	const struct pick *y = b;
	int order = OP_ORDER(x->major, y->major);
	order = order ? order : OP_ORDER(x->minor, y->minor);
	return order ? order : OP_ORDER(x->input, y->input);
}

static const struct op_manifest *manifest_of(const struct op_union *all, uint32_t input)
{
	return &all->inputs.items[input].snapshot.manifest;
}

/* A span that stands for merged recordings takes their flushes too, all or none. */
static struct op_error *take_with_parts(const struct op_manifest *manifest,
					struct candidate *candidate, struct op_flush_ranges *held)
{
	candidate->taken = !op_flush_ranges_overlap(held, &candidate->range);
	OP_VEC_EACH(part, &manifest->parts)
		if (part->span == candidate->span && op_flush_ranges_overlap(held, &part->range))
			candidate->taken = false;
	if (!candidate->taken)
		return NULL;
	OP_TRY(op_flush_ranges_add(held, candidate->range, 0));
	OP_VEC_EACH(part, &manifest->parts)
		if (part->span == candidate->span)
			OP_TRY(op_flush_ranges_add(held, part->range, 0));
	op_flush_ranges_sort(held);
	return NULL;
}

/* Divides one input's spans into plain ones and those of merged recordings. */
static struct op_error *collect(const struct op_union *all, uint32_t input,
				candidate_list *candidates, candidate_list *merged)
{
	const struct op_manifest *manifest = manifest_of(all, input);
	OP_LOCAL(op_ids) has_parts = { 0 };
	OP_TRY(op_ids_reset(&has_parts, manifest->head.spans.count));
	OP_VEC_EACH(part, &manifest->parts)
		has_parts.items[part->span] = 1;
	for (uint32_t i = 0; i < has_parts.count; i++) {
		const struct op_span *span = &manifest->head.spans.items[i];
		const struct candidate candidate = { op_flush_range_of(&manifest->head, span),
						     input, i, false };
		candidate_list *list = has_parts.items[i] == 1 ? merged : candidates;
		OP_TRY(op_vec_push(list, candidate));
	}
	return NULL;
}

static int compare_latest_first(const void *a, const void *b)
{
	const struct candidate *x = a;
	const struct candidate *y = b;
	const int order = OP_ORDER(y->range.last, x->range.last);
	return order ? order : OP_ORDER(x->input, y->input);
}

static struct op_error *choose(const struct op_union *all, struct op_flush_ranges *held,
			       candidate_list *candidates)
{
	__attribute__((cleanup(op_free_scoped))) candidate_list merged = { 0 };
	for (uint32_t input = 0; input < all->inputs.count; input++)
		OP_TRY(collect(all, input, candidates, &merged));
	op_vec_sort(&merged, compare_latest_first);
	OP_VEC_EACH(candidate, &merged)
		OP_TRY(take_with_parts(manifest_of(all, candidate->input), candidate, held));
	OP_TRY(choose_plain(candidates, held));
	OP_VEC_EACH(candidate, &merged)
		OP_TRY(op_vec_push(candidates, *candidate));
	return NULL;
}

static struct op_error *warn_of_overlaps(struct op_union *all, const candidate_list *candidates,
					 const struct op_flush_ranges *held)
{
	OP_VEC_EACH(candidate, candidates)
		if (!candidate->taken && !op_flush_ranges_cover(held, &candidate->range))
			OP_TRY(op_strings_addf(&all->warnings,
					       "flushes %" PRIu64 " to %" PRIu64
					       " in %s are left out: "
					       "another copy has some of them, and they cannot be "
					       "taken apart",
					       candidate->range.first, candidate->range.last,
					       all->inputs.items[candidate->input].snapshot.path));
	return NULL;
}

static struct op_error *keep_order(struct op_union *all, const candidate_list *candidates,
				   const struct op_read_options *options, picks *taken)
{
	OP_VEC_EACH(candidate, candidates) {
		const struct op_session *head = &manifest_of(all, candidate->input)->head;
		const struct op_span *span = &head->spans.items[candidate->span];
		if (candidate->taken &&
		    (!options->take_span ||
		     options->take_span(span, &head->recordings.items[span->recording],
					options->argument)))
			OP_TRY(op_vec_push(taken,
					   (struct pick){ candidate->input, span->recording,
							  candidate->input, candidate->span }));
	}
	/* Recordings in the order met, and then each one's spans together. */
	op_vec_sort(taken, compare_picks);
	OP_VEC_EACH(pick, taken) {
		const struct op_session *head = &manifest_of(all, pick->input)->head;
		const struct op_span *span = &head->spans.items[pick->span];
		uint32_t recording = 0;
		OP_TRY(op_session_add_recording(
			&all->whole.head, &head->recordings.items[span->recording], &recording));
		pick->major = recording;
		pick->minor = span->first_sequence;
	}
	op_vec_sort(taken, compare_picks);
	return NULL;
}

static struct op_error *add_input(struct op_union *all, const struct op_union_input *input)
{
	const struct op_manifest *manifest = &input->snapshot.manifest;
	OP_VEC_EACH(warning, &input->snapshot.warnings)
		OP_TRY(op_strings_add(&all->warnings, *warning));
	OP_VEC_EACH(part, &manifest->parts) {
		const struct op_part copy = { part->range, input->targets.items[part->span] };
		if (copy.span != OP_NONE)
			OP_TRY(op_vec_push(&all->whole.parts, copy));
	}
	return op_session_add_rows(&all->whole.head, &manifest->head, &input->targets);
}

struct op_error *op_union_plan(struct op_union *all, const struct op_session *held,
			       const struct op_read_options *options)
{
	OP_LOCAL(op_flush_ranges) ranges = { 0 };
	OP_VEC_EACH(span, &held->spans)
		OP_TRY(op_flush_ranges_add(&ranges, op_flush_range_of(held, span), 0));
	op_flush_ranges_sort(&ranges);
	__attribute__((cleanup(op_free_scoped))) candidate_list candidates = { 0 };
	OP_TRY(choose(all, &ranges, &candidates));
	OP_TRY(warn_of_overlaps(all, &candidates, &ranges));

	__attribute__((cleanup(op_free_scoped))) picks taken = { 0 };
	OP_TRY(keep_order(all, &candidates, options, &taken));
	OP_VEC_EACH(input, &all->inputs)
		OP_TRY(op_ids_reset(&input->targets, input->snapshot.origins.count));
	OP_VEC_EACH(pick, &taken) {
		struct op_union_input *input = &all->inputs.items[pick->input];
		struct op_span span = input->snapshot.manifest.head.spans.items[pick->span];
		span.recording = (uint32_t)pick->major;
		OP_TRY(op_session_add_span(&all->whole.head, &span,
					   &input->targets.items[pick->span]));
		input->taken++;
	}
	OP_VEC_EACH(input, &all->inputs)
		OP_TRY(add_input(all, input));
	return NULL;
}
