/* op_union_plan() chooses the spans of a union. Copies of a recording may have joined their spans
 * differently, so it takes those that hold the most flushes with none twice. */
#include <inttypes.h>

#include "libop/store/directory/union.h"

struct candidate {
	struct op_flush_range range;
	uint32_t input; /* of equal choices, input 0 wins, and then the earlier candidate */
	uint32_t span;
	uint32_t recording; /* in its input, and later in the union */
	bool merged;        /* it stands for other recordings too: see struct op_part */
	bool taken;
};

struct choice {
	uint64_t flushes;
	uint64_t own_flushes; /* those of input 0 */
	size_t rest;          /* how many candidates are still to be decided after this one */
	bool takes_last;
};

/* Plain ones by recording and end, and then the merged ones, the latest first. */
static int compare_for_choice(const void *a, const void *b)
{
	const struct candidate *x = a;
	const struct candidate *y = b;
	int order = OP_ORDER(x->merged, y->merged);
	if (!order && x->merged)
		order = OP_ORDER(y->range.last, x->range.last);
	else if (!order)
		order = memcmp(&x->range.uuid, &y->range.uuid, sizeof x->range.uuid);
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

/* Takes the best of the candidates that overlap nothing in `held`, and adds them to it. */
static struct op_error *choose_plain(struct candidate *candidates, size_t count,
				     struct op_flush_ranges *held)
{
	OP_AUTO_FREE struct choice *best = calloc(count + 1, sizeof *best);
	if (!best)
		return op_error_no_memory();
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && op_flush_range_same_recording(&candidates[end].range,
								    &candidates[first].range))
			end++;
		choose_within_recording(candidates + first, end - first, held, best);
	}
	for (size_t i = 0; i < count; i++)
		if (candidates[i].taken)
			OP_TRY(op_flush_ranges_add(held, candidates[i].range, 0));
	op_flush_ranges_sort(held);
	return NULL;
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

typedef OP_VEC(struct candidate) candidate_list;

static struct op_error *collect(const struct op_union *all, uint32_t input,
				candidate_list *candidates)
{
	const struct op_manifest *manifest = manifest_of(all, input);
	const size_t first = candidates->count;
	for (uint32_t i = 0; i < manifest->head.spans.count; i++) {
		const struct op_span *span = &manifest->head.spans.items[i];
		const struct candidate candidate = { op_flush_range_of(&manifest->head, span),
						     input,
						     i,
						     span->recording,
						     false,
						     false };
		OP_TRY(op_vec_push(candidates, candidate));
	}
	OP_VEC_EACH(part, &manifest->parts)
		candidates->items[first + part->span].merged = true;
	return NULL;
}

/* Leaves only the candidates that are taken, and warns of any flushes that are lost by that. */
static struct op_error *choose(struct op_union *all, struct op_flush_ranges *held,
			       const struct op_read_options *options, candidate_list *candidates)
{
	op_vec_sort(candidates, compare_for_choice);
	const size_t plain = OP_COUNT_LEADING(at, candidates->count, !candidates->items[at].merged);
	OP_VEC_EACH(candidate, candidates)
		if (candidate->merged)
			OP_TRY(take_with_parts(manifest_of(all, candidate->input), candidate,
					       held));
	OP_TRY(choose_plain(candidates->items, plain, held));

	size_t kept = 0;
	OP_VEC_EACH(candidate, candidates) {
		const struct op_session *head = &manifest_of(all, candidate->input)->head;
		if (!candidate->taken && !op_flush_ranges_cover(held, &candidate->range))
			OP_TRY(op_strings_addf(&all->warnings,
					       "flushes %" PRIu64 " to %" PRIu64
					       " in %s are left out: "
					       "another copy has some of them, and they cannot be "
					       "taken apart",
					       candidate->range.first, candidate->range.last,
					       all->inputs.items[candidate->input].snapshot.path));
		if (candidate->taken &&
		    (!options || !options->take_span ||
		     options->take_span(&head->spans.items[candidate->span],
					&head->recordings.items[candidate->recording],
					options->argument)))
			candidates->items[kept++] = *candidate;
		else if (candidate->taken)
			all->inputs.items[candidate->input].refused.items[candidate->span] = 0;
	}
	candidates->count = kept;
	return NULL;
}

static int compare_as_met(const void *a, const void *b)
{
	const struct candidate *x = a;
	const struct candidate *y = b;
	return x->input != y->input ? OP_ORDER(x->input, y->input)
				    : OP_ORDER(x->recording, y->recording);
}

static int compare_in_union(const void *a, const void *b)
{
	const struct candidate *x = a;
	const struct candidate *y = b;
	const int order = OP_ORDER(x->recording, y->recording);
	return order ? order : OP_ORDER(x->range.first, y->range.first);
}

/* Adds the recordings in the order met, and then each one's spans together. */
static struct op_error *add_spans(struct op_union *all, candidate_list *taken)
{
	op_vec_sort(taken, compare_as_met);
	OP_VEC_EACH(candidate, taken) {
		const struct op_session *head = &manifest_of(all, candidate->input)->head;
		OP_TRY(op_session_add_recording(&all->whole.head,
						&head->recordings.items[candidate->recording],
						&candidate->recording));
	}
	op_vec_sort(taken, compare_in_union);
	OP_VEC_EACH(candidate, taken) {
		struct op_union_input *input = &all->inputs.items[candidate->input];
		struct op_span span = input->snapshot.manifest.head.spans.items[candidate->span];
		span.recording = candidate->recording;
		OP_TRY(op_session_add_span(&all->whole.head, &span,
					   &input->targets.items[candidate->span]));
		input->taken++;
	}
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
	if (held)
		OP_TRY(op_flush_ranges_add_spans(&ranges, held));
	OP_AUTO_FREE candidate_list candidates = { 0 };
	for (uint32_t id = 0; id < all->inputs.count; id++) {
		struct op_union_input *input = &all->inputs.items[id];
		OP_TRY(op_ids_reset(&input->targets, input->snapshot.origins.count));
		OP_TRY(op_ids_reset(&input->refused, input->targets.count));
		OP_TRY(collect(all, id, &candidates));
	}
	OP_TRY(choose(all, &ranges, options, &candidates));
	OP_TRY(add_spans(all, &candidates));
	OP_VEC_EACH(input, &all->inputs)
		OP_TRY(add_input(all, input));
	return NULL;
}
