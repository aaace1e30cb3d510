#include "libop/model/merge.h"

struct op_error *op_ids_reset(struct op_ids *ids, size_t count)
{
	ids->count = 0;
	OP_TRY(op_vec_reserve(ids, count));
	memset(ids->items, 0xff, count * sizeof *ids->items);
	ids->count = count;
	return NULL;
}

void op_ids_release(struct op_ids *ids)
{
	op_vec_release(ids);
}

struct op_error *op_transfer_begin(struct op_transfer *transfer)
{
	OP_TRY(op_ids_reset(&transfer->images, transfer->from->images.count));
	OP_TRY(op_ids_reset(&transfer->intervals, transfer->from->timeline.intervals.count));
	OP_TRY(op_ids_reset(&transfer->contexts, transfer->from->contexts.count));
	return op_ids_reset(&transfer->frames, transfer->from->frames.count);
}

void op_transfer_release(struct op_transfer *transfer)
{
	op_ids_release(&transfer->images);
	op_ids_release(&transfer->contexts);
	op_ids_release(&transfer->frames);
	op_ids_release(&transfer->intervals);
	op_vec_release(&transfer->chain);
}

static uint32_t mapped(const struct op_ids *ids, uint32_t id)
{
	return ids && id != OP_NONE ? ids->items[id] : id;
}

struct op_error *op_transfer_image(struct op_transfer *transfer, uint32_t *id)
{
	if (*id == OP_NONE)
		return NULL;
	uint32_t *known = &transfer->images.items[*id];
	if (*known == OP_NONE)
		OP_TRY(op_session_add_image(transfer->into, &transfer->from->images.items[*id],
					    known));
	*id = *known;
	return NULL;
}

struct op_error *op_transfer_context(struct op_transfer *transfer, uint32_t *id)
{
	if (*id == OP_NONE)
		return NULL;
	uint32_t *known = &transfer->contexts.items[*id];
	if (*known == OP_NONE) {
		struct op_context context = transfer->from->contexts.items[*id].key;
		context.span = mapped(transfer->spans, context.span);
		context.event = mapped(transfer->events, context.event);
		if (context.span != OP_NONE) {
			OP_TRY(op_transfer_image(transfer, &context.application));
			OP_TRY(op_labels_copy(&transfer->into->labels, &transfer->from->labels,
					      OP_ALL_LABELS, &context.labels));
			OP_TRY(op_session_add_context(transfer->into, &context, known));
		}
	}
	*id = *known;
	return NULL;
}

struct op_error *op_transfer_frame(struct op_transfer *transfer, uint32_t *id)
{
	if (*id == OP_NONE)
		return NULL;
	const struct op_frame *const frames = transfer->from->frames.items;
	uint32_t *const known = transfer->frames.items;
	for (uint32_t at = *id; at != OP_NONE && known[at] == OP_NONE; at = frames[at].key.parent)
		OP_TRY(op_vec_push(&transfer->chain, at));
	while (transfer->chain.count) {
		const uint32_t at = transfer->chain.items[--transfer->chain.count];
		struct op_frame_key frame = frames[at].key;
		frame.parent = mapped(&transfer->frames, frame.parent);
		OP_TRY(op_transfer_image(transfer, &frame.image));
		OP_TRY(op_session_add_frame(transfer->into, &frame, &known[at]));
	}
	*id = known[*id];
	return NULL;
}

struct op_error *op_transfer_count(struct op_transfer *transfer, struct op_count row)
{
	OP_TRY(op_transfer_context(transfer, &row.key.context));
	if (row.key.context == OP_NONE)
		return NULL;
	OP_TRY(op_transfer_image(transfer, &row.key.image));
	return op_session_add_count(transfer->into, &row);
}

struct op_error *op_transfer_stack(struct op_transfer *transfer, struct op_stack row)
{
	OP_TRY(op_transfer_context(transfer, &row.key.context));
	if (row.key.context == OP_NONE)
		return NULL;
	OP_TRY(op_transfer_frame(transfer, &row.key.leaf));
	return op_session_add_stack(transfer->into, &row);
}

struct op_error *op_transfer_branch(struct op_transfer *transfer, struct op_branch row)
{
	OP_TRY(op_transfer_context(transfer, &row.key.context));
	if (row.key.context == OP_NONE)
		return NULL;
	OP_TRY(op_transfer_image(transfer, &row.key.from_image));
	OP_TRY(op_transfer_image(transfer, &row.key.to_image));
	if (row.key.flags & OP_BRANCH_HAS_CALLER)
		OP_TRY(op_transfer_frame(transfer, &row.key.caller));
	return op_session_add_branch(transfer->into, &row);
}

struct op_error *op_transfer_interval(struct op_transfer *transfer, uint32_t *id)
{
	uint32_t *known = &transfer->intervals.items[*id];
	struct op_interval row = transfer->from->timeline.intervals.items[*id];
	row.span = mapped(transfer->spans, row.span);
	if (*known == OP_NONE && row.span != OP_NONE) {
		OP_TRY(op_vec_push(&transfer->into->timeline.intervals, row));
		*known = (uint32_t)transfer->into->timeline.intervals.count - 1;
	}
	*id = *known;
	return NULL;
}

struct op_error *op_transfer_timed(struct op_transfer *transfer, struct op_timed row)
{
	OP_TRY(op_transfer_interval(transfer, &row.interval));
	OP_TRY(op_transfer_context(transfer, &row.context));
	if (row.interval == OP_NONE || row.context == OP_NONE)
		return NULL;
	OP_TRY(op_transfer_frame(transfer, &row.leaf));
	return op_vec_push(&transfer->into->timeline.entries, row);
}

struct op_error *op_transfer_mark(struct op_transfer *transfer, struct op_mark row)
{
	row.span = mapped(transfer->spans, row.span);
	return row.span == OP_NONE ? NULL : op_timeline_add_mark(&transfer->into->timeline, row);
}

struct op_error *op_transfer_wait(struct op_transfer *transfer, struct op_wait row)
{
	struct op_party *const parties[] = OP_WAIT_PARTIES(&row);
	for (size_t i = 0; i < OP_COUNT_OF(parties); i++) {
		OP_TRY(op_transfer_context(transfer, &parties[i]->context));
		if (row.waiter.context == OP_NONE)
			return NULL;
		OP_TRY(op_transfer_frame(transfer, &parties[i]->leaf));
	}
	return op_vec_push(&transfer->into->timeline.waits, row);
}

struct op_error *op_transfer_timeline(struct op_transfer *transfer)
{
	const struct op_timeline *timeline = &transfer->from->timeline;
	for (uint32_t i = 0; i < timeline->intervals.count; i++)
		OP_TRY(op_transfer_interval(transfer, &(uint32_t){ i }));
	OP_VEC_EACH(row, &timeline->entries)
		OP_TRY(op_transfer_timed(transfer, *row));
	OP_VEC_EACH(row, &timeline->marks)
		OP_TRY(op_transfer_mark(transfer, *row));
	OP_VEC_EACH(row, &timeline->waits)
		OP_TRY(op_transfer_wait(transfer, *row));
	return NULL;
}

struct op_error *op_session_add_rows(struct op_session *into, const struct op_session *from,
				     const struct op_ids *spans)
{
	OP_LOCAL(op_ids) events = { 0 };
	OP_TRY(op_ids_reset(&events, from->events.count));
	for (size_t i = 0; i < events.count; i++)
		OP_TRY(op_session_add_event(into, &from->events.items[i], &events.items[i]));

	OP_VEC_EACH(old, &from->ledger) {
		struct op_ledger_row row = *old;
		row.key.span = mapped(spans, row.key.span);
		row.key.event = mapped(&events, row.key.event);
		if (row.key.span != OP_NONE)
			OP_TRY(op_session_add_to_ledger(into, &row));
	}
	OP_LOCAL(op_transfer)
	transfer = { .into = into, .from = from, .spans = spans, .events = &events };
	OP_TRY(op_transfer_begin(&transfer));
	for (uint32_t i = 0; i < from->images.count; i++)
		OP_TRY(op_transfer_image(&transfer, &(uint32_t){ i }));
	OP_VEC_EACH(row, &from->counts)
		OP_TRY(op_transfer_count(&transfer, *row));
	OP_VEC_EACH(row, &from->stacks)
		OP_TRY(op_transfer_stack(&transfer, *row));
	OP_VEC_EACH(row, &from->branches)
		OP_TRY(op_transfer_branch(&transfer, *row));
	return op_transfer_timeline(&transfer);
}

struct op_error *op_session_copy_span(struct op_session *into, const struct op_session *from,
				      struct op_span span, uint32_t *id)
{
	OP_TRY(op_session_add_recording(into, &from->recordings.items[span.recording],
					&span.recording));
	return op_session_add_span(into, &span, id);
}

void op_span_extend(struct op_span *span, const struct op_span *later)
{
	span->start_boot_ns = OP_MIN(span->start_boot_ns, later->start_boot_ns);
	span->end_boot_ns = OP_MAX(span->end_boot_ns, later->end_boot_ns);
	if (later->last_sequence > span->last_sequence) {
		span->last_sequence = later->last_sequence;
		span->wall_offset_ns = later->wall_offset_ns;
		span->wall_clock_set = later->wall_clock_set;
	}
}

struct op_error *op_session_add(struct op_session *into, const struct op_session *from)
{
	OP_LOCAL(op_ids) spans = { 0 };
	OP_TRY(op_ids_reset(&spans, from->spans.count));
	for (size_t i = 0; i < spans.count; i++)
		OP_TRY(op_session_copy_span(into, from, from->spans.items[i], &spans.items[i]));
	return op_session_add_rows(into, from, &spans);
}

struct op_error *op_session_join_spans(struct op_session *session)
{
	OP_LOCAL(op_session) joined = { 0 };
	OP_LOCAL(op_ids) ids = { 0 };
	const struct op_span *const spans = session->spans.items;
	OP_TRY(op_ids_reset(&ids, session->spans.count));
	for (size_t first = 0, end = 0; first < ids.count; first = end) {
		struct op_span span = spans[first];
		for (end = first + 1; end < ids.count && spans[end].recording == span.recording &&
				      spans[end].first_sequence == span.last_sequence + 1;
		     end++)
			op_span_extend(&span, &spans[end]);
		for (size_t i = first; i < end; i++)
			OP_TRY(op_session_copy_span(&joined, session, span, &ids.items[i]));
	}
	OP_TRY(op_session_add_rows(&joined, session, &ids));
	OP_SWAP(*session, joined);
	return NULL;
}
