/* op_union_plan(): from the spans of each source to those of the union. */
#include <inttypes.h>

#include "libop/store/directory/overlaps.h"
#include "libop/store/directory/union.h"

/* A span to be taken or considered, and what to sort it by. */
struct pick {
	uint64_t major, minor;
	uint32_t source;
	uint32_t span;
};

typedef OP_VEC(struct pick) picks;

static int compare_picks(const void *a, const void *b)
{
	const struct pick *x = a;
	const struct pick *y = b;
	int order = OP_ORDER(x->major, y->major);
	order = order ? order : OP_ORDER(x->minor, y->minor);
	return order ? order : OP_ORDER(x->source, y->source);
}

static const struct op_manifest *manifest_of(const struct op_union *all, uint32_t source)
{
	return &all->sources.items[source].snapshot.manifest;
}

/* A span that stands for merged recordings claims their flushes too, all or none. */
static struct op_error *claim_with_parts(const struct op_manifest *manifest, struct op_claim *claim,
					 struct op_flush_ranges *held)
{
	claim->taken = !op_flush_ranges_overlap(held, &claim->range);
	OP_VEC_EACH(part, &manifest->parts)
		if (part->span == claim->span && op_flush_ranges_overlap(held, &part->range))
			claim->taken = false;
	if (!claim->taken)
		return NULL;
	OP_TRY(op_flush_ranges_add(held, claim->range, 0));
	OP_VEC_EACH(part, &manifest->parts)
		if (part->span == claim->span)
			OP_TRY(op_flush_ranges_add(held, part->range, 0));
	op_flush_ranges_sort(held);
	return NULL;
}

/* Sorts one source's spans into plain claims and those of merged recordings, the latest first. */
static struct op_error *collect(const struct op_union *all, uint32_t source,
				struct op_claims *claims, picks *merged)
{
	const struct op_manifest *manifest = manifest_of(all, source);
	OP_LOCAL(op_ids) has_parts = { 0 };
	OP_TRY(op_ids_reset(&has_parts, manifest->head.spans.count));
	OP_VEC_EACH(part, &manifest->parts)
		has_parts.items[part->span] = 1;
	for (uint32_t i = 0; i < has_parts.count; i++) {
		const struct op_span *span = &manifest->head.spans.items[i];
		const struct op_claim claim = { op_flush_range_of(&manifest->head, span), source, i,
						false };
		const struct pick pick = { ~span->last_sequence, 0, source, i };
		OP_TRY(has_parts.items[i] == 1 ? op_vec_push(merged, pick)
					       : op_vec_push(claims, claim));
	}
	return NULL;
}

static struct op_error *choose(const struct op_union *all, struct op_flush_ranges *held,
			       struct op_claims *claims)
{
	__attribute__((cleanup(op_free_scoped))) picks merged = { 0 };
	for (uint32_t source = 0; source < all->sources.count; source++)
		OP_TRY(collect(all, source, claims, &merged));
	op_vec_sort(&merged, compare_picks);

	OP_LOCAL(op_claims) first = { 0 };
	OP_VEC_EACH(pick, &merged) {
		const struct op_manifest *manifest = manifest_of(all, pick->source);
		struct op_claim claim = {
			op_flush_range_of(&manifest->head, &manifest->head.spans.items[pick->span]),
			pick->source, pick->span, false
		};
		OP_TRY(claim_with_parts(manifest, &claim, held));
		OP_TRY(op_vec_push(&first, claim));
	}
	OP_TRY(op_claims_choose(claims, held));
	OP_VEC_EACH(claim, &first)
		OP_TRY(op_vec_push(claims, *claim));
	return NULL;
}

static struct op_error *warn_of_overlaps(struct op_union *all, const struct op_claims *claims,
					 const struct op_flush_ranges *held)
{
	OP_VEC_EACH(claim, claims)
		if (!claim->taken && !op_flush_ranges_cover(held, &claim->range))
			OP_TRY(op_strings_addf(&all->warnings,
					       "flushes %" PRIu64 " to %" PRIu64
					       " in %s are left out: "
					       "another copy has some of them, and they cannot be "
					       "taken apart",
					       claim->range.first, claim->range.last,
					       all->sources.items[claim->source].snapshot.path));
	return NULL;
}

static struct op_error *keep_order(struct op_union *all, const struct op_claims *claims,
				   const struct op_read_options *options, picks *taken)
{
	OP_VEC_EACH(claim, claims) {
		const struct op_session *head = &manifest_of(all, claim->source)->head;
		const struct op_span *span = &head->spans.items[claim->span];
		if (claim->taken &&
		    (!options->take_span ||
		     options->take_span(span, &head->recordings.items[span->recording],
					options->argument)))
			OP_TRY(op_vec_push(taken, (struct pick){ claim->source, span->recording,
								 claim->source, claim->span }));
	}
	/* Recordings in the order met, and then each one's spans together. */
	op_vec_sort(taken, compare_picks);
	OP_VEC_EACH(pick, taken) {
		const struct op_session *head = &manifest_of(all, pick->source)->head;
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

static struct op_error *add_source(struct op_union *all, const struct op_union_source *source)
{
	const struct op_manifest *manifest = &source->snapshot.manifest;
	OP_VEC_EACH(warning, &source->snapshot.warnings)
		OP_TRY(op_strings_add(&all->warnings, *warning));
	OP_VEC_EACH(part, &manifest->parts) {
		const struct op_part copy = { part->range, source->targets.items[part->span] };
		if (copy.span != OP_NONE)
			OP_TRY(op_vec_push(&all->whole.parts, copy));
	}
	return op_session_add_rows(&all->whole.head, &manifest->head, &source->targets);
}

struct op_error *op_union_plan(struct op_union *all, const struct op_session *held,
			       const struct op_read_options *options)
{
	OP_LOCAL(op_flush_ranges) ranges = { 0 };
	OP_VEC_EACH(span, &held->spans)
		OP_TRY(op_flush_ranges_add(&ranges, op_flush_range_of(held, span), 0));
	op_flush_ranges_sort(&ranges);
	OP_LOCAL(op_claims) claims = { 0 };
	OP_TRY(choose(all, &ranges, &claims));
	OP_TRY(warn_of_overlaps(all, &claims, &ranges));

	__attribute__((cleanup(op_free_scoped))) picks taken = { 0 };
	OP_TRY(keep_order(all, &claims, options, &taken));
	OP_VEC_EACH(source, &all->sources)
		OP_TRY(op_ids_reset(&source->targets, source->snapshot.origins.count));
	OP_VEC_EACH(pick, &taken) {
		struct op_union_source *source = &all->sources.items[pick->source];
		struct op_span span = source->snapshot.manifest.head.spans.items[pick->span];
		span.recording = (uint32_t)pick->major;
		OP_TRY(op_session_add_span(&all->whole.head, &span,
					   &source->targets.items[pick->span]));
		source->taken++;
	}
	OP_VEC_EACH(source, &all->sources)
		OP_TRY(add_source(all, source));
	return NULL;
}
