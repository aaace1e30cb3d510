/* Makes a session that was read for a window hold just that time. Spans inside the window keep
 * their exact counts. A span that the window cuts is shortened, and gets new counts and stacks from
 * the timeline. If the timeline does not cover that part, the span stays whole. */
#include "libop/base/clock.h"
#include "libop/model/wait_kind.h"
#include "pp/profile/load/steps.h"

/* The samples of a step that the window cuts are shared out by time. That would hide too much in a
 * longer step, which is taken whole. */
#define LONGEST_CUT_STEP_NS OP_SECOND_NS

#define MOST_OUTSIDE 0.1 /* of a report's time, before a window is called too coarse */

struct cutting {
	struct op_profile *profile;
	struct op_session *session;
	const struct op_profile_request *request;
	double outside_s; /* the time that is reported, and was not asked for */
	double longest_s; /* of the spans and steps that stick out */
};

static struct op_window_range range_of(const struct op_profile *profile, const struct op_span *span)
{
	return op_window_range(&profile->internal->window,
			       op_clock_of(op_profile_session(profile), span));
}

static bool is_taken(const struct op_profile *profile, const struct op_span *span)
{
	return op_window_overlaps(range_of(profile, span), span->start_boot_ns, span->end_boot_ns);
}

/* A span outside the window is there only because it brought rows of the timeline. They move to a
 * span of the same recording that is inside. */
static struct op_error *drop_outer_spans(struct op_profile *profile)
{
	struct op_session *session = op_profile_session(profile);
	OP_LOCAL(op_session) inner = { 0 };
	OP_LOCAL(op_ids) spans = { 0 };
	OP_LOCAL(op_ids) by_recording = { 0 };
	OP_TRY(op_ids_reset(&spans, session->spans.count));
	OP_TRY(op_ids_reset(&by_recording, session->recordings.count));
	for (size_t id = 0; id < spans.count; id++) {
		const struct op_span *span = &session->spans.items[id];
		if (!is_taken(profile, span))
			continue;
		OP_TRY(op_session_copy_span(&inner, session, *span, &spans.items[id]));
		by_recording.items[span->recording] = spans.items[id];
	}
	if (inner.spans.count == spans.count)
		return NULL;
	for (size_t id = 0; id < spans.count; id++)
		if (spans.items[id] == OP_NONE)
			spans.items[id] = by_recording.items[session->spans.items[id].recording];
	OP_TRY(op_session_add_rows(&inner, session, &spans));
	OP_SWAP(*session, inner);
	return NULL;
}

static bool has_branches(const struct op_session *session, uint32_t span)
{
	OP_VEC_EACH(branch, &session->branches)
		if (session->contexts.items[branch->key.context].key.span == span)
			return true;
	return false;
}

/* Where the timeline can be cut, at or beyond one end of a window. */
static uint64_t find_cut(const struct op_session *session, const struct op_span *span,
			 uint64_t time_ns, bool is_end, double *longest_s)
{
	const struct op_interval *in = op_interval_at(session, span->recording, time_ns - is_end);
	if (!in)
		return time_ns;
	const uint32_t step = op_step_at(in, time_ns - is_end);
	const uint64_t start_ns = op_step_start_ns(in, step);
	const uint64_t end_ns = op_step_end_ns(in, step);
	time_ns = op_window_snap(time_ns, start_ns, end_ns);
	if (end_ns - start_ns <= LONGEST_CUT_STEP_NS || time_ns == start_ns || time_ns == end_ns)
		return time_ns;
	*longest_s = OP_MAX(*longest_s, (double)(end_ns - start_ns) / 1e9);
	return is_end ? OP_MIN(end_ns, span->end_boot_ns) : OP_MAX(start_ns, span->start_boot_ns);
}

/* Shortens a span as far as the timeline allows, and says whether it did. Branches have no times,
 * and optimisers compare them with the samples beside them, so their span stays whole. */
static bool shorten(struct cutting *cutting, uint32_t id)
{
	const struct op_session *session = cutting->session;
	struct op_span *span = &session->spans.items[id];
	const struct op_window_range range = range_of(cutting->profile, span);
	const uint64_t since_ns = OP_MAX(range.since_ns, span->start_boot_ns);
	const uint64_t until_ns = OP_MAX(since_ns, OP_MIN(range.until_ns, span->end_boot_ns));
	if (since_ns == span->start_boot_ns && until_ns >= span->end_boot_ns)
		return false;

	const struct op_span whole = *span;
	if (op_timeline_covers(session, span->recording, since_ns, until_ns) &&
	    !has_branches(session, id)) {
		if (since_ns > whole.start_boot_ns)
			span->start_boot_ns =
				find_cut(session, &whole, since_ns, false, &cutting->longest_s);
		if (until_ns < whole.end_boot_ns)
			span->end_boot_ns =
				find_cut(session, &whole, until_ns, true, &cutting->longest_s);
	} else {
		cutting->longest_s =
			OP_MAX(cutting->longest_s,
			       (double)(whole.end_boot_ns - whole.start_boot_ns) / 1e9);
	}
	cutting->outside_s += ((double)span->end_boot_ns - (double)span->start_boot_ns -
			       (double)(until_ns - since_ns)) /
			      1e9;
	return span->start_boot_ns != whole.start_boot_ns || span->end_boot_ns != whole.end_boot_ns;
}

/* Counts samples of the timeline in a span, and sets *place to where. */
static struct op_error *count(const struct cutting *cutting, struct op_context context,
			      struct op_stack stack, bool has_stack, struct op_count_key *place)
{
	struct op_session *session = cutting->session;
	OP_TRY(op_session_add_context(session, &context, &stack.key.context));
	const struct op_frame_key *leaf = &session->frames.items[stack.key.leaf].key;
	*place = (struct op_count_key){ leaf->offset, leaf->image, stack.key.context };
	OP_TRY(op_session_add_count(session, &(struct op_count){ *place, stack.tally }));
	if (has_stack && cutting->request->stacks)
		OP_TRY(op_session_add_stack(session, &stack));
	struct op_ledger_row row = { { context.span, context.event, OP_LEDGER_STORED },
				     stack.tally.samples };
	OP_TRY(op_session_add_to_ledger(session, &row));
	row.key.item = OP_LEDGER_RECEIVED;
	return op_session_add_to_ledger(session, &row);
}

static struct op_error *count_entry(const struct cutting *cutting, uint32_t id,
				    const struct op_timed *entry)
{
	struct op_session *session = cutting->session;
	const struct op_span *span = &session->spans.items[id];
	const struct op_stack stack = {
		.key = { .leaf = op_profile_entry_leaf(cutting->profile, entry),
			 .end = entry->stack_end },
		.tally = op_profile_entry_within(cutting->profile, entry, span->start_boot_ns,
						 span->end_boot_ns),
	};
	if (!stack.tally.samples && !stack.tally.period)
		return NULL;
	struct op_context context = session->contexts.items[entry->context].key;
	context.span = id;
	struct op_count_key place;
	OP_TRY(count(cutting, context, stack, entry->leaf != OP_NONE && entry->has_stack, &place));

	const struct op_interval *in = &session->timeline.intervals.items[entry->interval];
	const bool is_cut = op_step_start_ns(in, entry->step) < span->start_boot_ns ||
			    op_step_end_ns(in, entry->step) > span->end_boot_ns;
	return op_note_edge_samples(cutting->profile, place, entry, stack.tally.samples, is_cut);
}

/* From its waking on, a thread waits for a CPU. */
static struct op_error *count_wait(const struct cutting *cutting, uint32_t id,
				   const struct op_wait *wait)
{
	struct op_session *session = cutting->session;
	const struct op_span *span = &session->spans.items[id];
	const uint64_t woken_ns =
		OP_MAX(span->start_boot_ns,
		       OP_MIN(span->end_boot_ns, wait->woken_ns ? wait->woken_ns : UINT64_MAX));
	const uint64_t bounds[] = { span->start_boot_ns, woken_ns, span->end_boot_ns };
	struct op_context context = session->contexts.items[wait->waiter.context].key;
	context.span = id;
	for (size_t part = 0; part < 2; part++) {
		struct op_stack stack = {
			.key = { .leaf = wait->waiter.leaf, .end = wait->stack_end },
			.tally = { 1, op_wait_ns_within(wait, bounds[part], bounds[part + 1]) },
		};
		if (!stack.tally.period)
			continue;
		const struct op_label cpu = { OP_LABEL_WAIT, 0,
					      op_wait_kind_names[OP_WAIT_KIND_CPU] };
		if (part)
			OP_TRY(op_labels_add(&session->labels, &context.labels, cpu));
		if (stack.key.leaf == OP_NONE)
			OP_TRY(op_add_placeholder_frame(session, OP_NAME_NO_STACK,
							&stack.key.leaf));
		struct op_count_key place;
		OP_TRY(count(cutting, context, stack, true, &place));
	}
	return NULL;
}

static uint64_t share_before(uint64_t amount, const struct op_span *whole, uint64_t time_ns)
{
	const double share = (double)(time_ns - whole->start_boot_ns) /
			     (double)(whole->end_boot_ns - whole->start_boot_ns);
	const double before = (double)amount * share;
	return before >= (double)amount ? amount : (uint64_t)before;
}

static uint64_t share_of(uint64_t amount, const struct op_span *whole, const struct op_span *part)
{
	return share_before(amount, whole, part->end_boot_ns) -
	       share_before(amount, whole, part->start_boot_ns);
}

typedef OP_VEC(struct op_count) count_list;

/* CPU time that no sample saw is in no entry, so the span's is shared out by time. */
static struct op_error *list_untimed(const struct op_session *session, uint32_t id,
				     const struct op_span *whole, count_list *untimed)
{
	const struct op_span *part = &session->spans.items[id];
	OP_VEC_EACH(row, &session->counts) {
		if (session->contexts.items[row->key.context].key.span != id ||
		    !op_image_is_untimed(&session->images.items[row->key.image]))
			continue;
		const struct op_count share = { row->key,
						{ share_of(row->tally.samples, whole, part),
						  share_of(row->tally.period, whole, part) } };
		if (share.tally.samples)
			OP_TRY(op_vec_push(untimed, share));
	}
	return NULL;
}

static struct op_error *count_untimed(const struct cutting *cutting, const struct op_count *row)
{
	struct op_session *session = cutting->session;
	const struct op_frame_key frame = { row->key.offset, row->key.image, OP_NONE };
	struct op_stack stack = { .tally = row->tally };
	OP_TRY(op_session_add_frame(session, &frame, &stack.key.leaf));
	struct op_count_key place;
	OP_TRY(count(cutting, session->contexts.items[row->key.context].key, stack, false, &place));
	return op_note_edge_samples(cutting->profile, place, NULL, row->tally.samples, true);
}

/* Losses and notes have no times, so those of the whole span stay. */
static void empty_span(struct op_profile *profile, uint32_t id)
{
	struct op_session *session = op_profile_session(profile);
	const struct op_context_row *contexts = session->contexts.items;
	OP_TABLE_KEEP(&session->counts, row, contexts[row->key.context].key.span != id);
	OP_TABLE_KEEP(&session->stacks, row, contexts[row->key.context].key.span != id);
	OP_VEC_EACH(row, &session->ledger) {
		if (row->key.span != id)
			continue;
		profile->internal->cut_spans_lost_samples |=
			row->value &&
			(op_ledger_is_loss(row->key.item) || op_ledger_is_filter(row->key.item));
		if (row->key.item != OP_LEDGER_STORED)
			continue;
		const struct op_ledger_key key = { id, row->key.event, OP_LEDGER_RECEIVED };
		struct op_ledger_row *received = op_table_find(&session->ledger, &key);
		if (received)
			received->value -= OP_MIN(received->value, row->value);
		row->value = 0;
	}
}

static struct op_error *count_again(const struct cutting *cutting, uint32_t id,
				    const struct op_span *whole)
{
	const struct op_session *session = cutting->session;
	const struct op_span *spans = session->spans.items;
	__attribute__((cleanup(op_free_scoped))) count_list untimed = { 0 };
	OP_TRY(list_untimed(session, id, whole, &untimed));
	empty_span(cutting->profile, id);
	OP_VEC_EACH(row, &untimed)
		OP_TRY(count_untimed(cutting, row));
	OP_VEC_EACH(entry, &session->timeline.entries)
		if (spans[session->timeline.intervals.items[entry->interval].span].recording ==
		    spans[id].recording)
			OP_TRY(count_entry(cutting, id, entry));
	OP_VEC_EACH(wait, &session->timeline.waits)
		if (spans[session->contexts.items[wait->waiter.context].key.span].recording ==
		    spans[id].recording)
			OP_TRY(count_wait(cutting, id, wait));
	return op_vec_push(&cutting->profile->internal->cut_spans, id);
}

static struct op_error *warn_of_coarse_spans(const struct cutting *cutting)
{
	const double covered_s = op_profile_seconds(cutting->profile);
	if (cutting->outside_s < 1 || cutting->outside_s < covered_s * MOST_OUTSIDE)
		return NULL;
	return op_profile_warn(cutting->profile,
			       "warning: %.0f of the %.0f s reported are outside the time asked "
			       "for: %s there are stored in spans of up to %.0f s, which cannot be "
			       "split.",
			       cutting->outside_s, covered_s,
			       cutting->session->branches.count ? "branches" : "samples",
			       cutting->longest_s);
}

struct op_error *op_load_edges(struct op_profile *profile, const struct op_profile_request *request)
{
	if (profile->windowed)
		OP_TRY(drop_outer_spans(profile));
	OP_TRY(op_load_order_timeline(profile));
	bool labelled = false;
	OP_TRY(op_load_thread_ids(profile, request, &labelled));
	if (!profile->windowed && !profile->internal->wants_thread_ids)
		return NULL;
	struct cutting cutting = { profile, op_profile_session(profile), .request = request };
	for (uint32_t id = 0; id < cutting.session->spans.count; id++) {
		struct op_span *span = &cutting.session->spans.items[id];
		if (!span->wall_clock_set) /* the span that dates it may be outside the window */
			span->wall_clock_set = op_boots_wall_ns(&profile->internal->window.boots,
								op_clock_of(cutting.session, span),
								0, &span->wall_offset_ns);
		const struct op_span whole = *span;
		const bool is_cut =
			shorten(&cutting, id) || span->first_sequence == OP_LEAD_IN_SEQUENCE;
		if (!is_cut && (!labelled || span->end_boot_ns <= span->start_boot_ns))
			continue;
		if (span->end_boot_ns <= span->start_boot_ns)
			return op_error_suggest(
				op_error_new("there is no time between --since and --until"),
				"give an earlier --since or a later --until, as in mark:TEXT+1s");
		OP_TRY(count_again(&cutting, id, &whole));
	}
	OP_TRY(op_load_trim_timeline(profile, request));
	return warn_of_coarse_spans(&cutting);
}
