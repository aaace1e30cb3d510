#include "libop/store/format/encode.h"

#include "libop/store/format/arrange.h"
#include "libop/store/format/rows.h"

struct encoder {
	const struct op_session *head, *body;
	struct op_buffer *out;
	struct op_arrangement rows;
	struct {
		size_t counts, branches, stacks;
	} next; /* places in the arrangement's orders */
};

static void encoder_release(struct encoder *e)
{
	op_arrangement_release(&e->rows);
}

static uint32_t position(const struct op_ids *ids, uint32_t id)
{
	return id == OP_NONE ? id : ids->items[id];
}

/* Tables. */

static void put_recording(const struct encoder *e, size_t id)
{
	op_put_recording(e->out, &e->head->recordings.items[id]);
}

static void put_span(const struct encoder *e, size_t id)
{
	struct op_span span = e->head->spans.items[id];
	span.recording = e->rows.recordings.items[span.recording];
	op_put_span(e->out, &span);
}

static void put_event(const struct encoder *e, size_t id)
{
	op_put_event(e->out, &e->head->events.items[id]);
}

static void put_image(const struct encoder *e, size_t id)
{
	op_put_image(e->out, &e->body->images.items[id]);
}

static void put_table(const struct encoder *e, enum op_chunk type, const struct op_ids *ids,
		      void (*put)(const struct encoder *e, size_t id))
{
	const size_t chunk = op_put_chunk_begin(e->out, type);
	for (size_t id = 0; id < ids->count; id++)
		if (op_ids_has(ids, id)) {
			const size_t row = op_put_row_begin(e->out);
			put(e, id);
			op_put_end(e->out, row);
		}
	op_put_end(e->out, chunk);
}

static void put_contexts(const struct encoder *e)
{
	const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_CONTEXTS);
	OP_VEC_EACH(id, &e->rows.by_span) {
		if (!op_ids_has(&e->rows.contexts, *id))
			continue;
		const struct op_context *context = &e->body->contexts.items[*id].key;
		const size_t row = op_put_row_begin(e->out);
		op_buffer_varint(e->out, position(&e->rows.spans, context->span));
		op_buffer_varint(e->out, position(&e->rows.events, context->event));
		op_put_optional(e->out, position(&e->rows.images, context->application));
		op_put_optional(e->out, context->tgid);
		op_put_optional(e->out, context->tid);
		op_put_optional(e->out, context->cpu);
		op_put_end(e->out, row);
	}
	op_put_end(e->out, chunk);
}

static void put_ledger(const struct encoder *e)
{
	const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_LEDGER);
	OP_VEC_EACH(entry, &e->head->ledger) {
		const size_t row = op_put_row_begin(e->out);
		op_buffer_varint(e->out, entry->key.span);
		op_put_optional(e->out, entry->key.event);
		op_buffer_varint(e->out, entry->key.item);
		op_buffer_varint(e->out, entry->value);
		op_put_end(e->out, row);
	}
	op_put_end(e->out, chunk);
}

/* Packed chunks. */

static struct op_error *put_frames(const struct encoder *e)
{
	OP_LOCAL(op_ids) depths = { 0 };
	OP_TRY(op_ids_reset(&depths, e->rows.frames.count));
	const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_FRAMES);
	for (size_t id = 0; id < e->rows.frames.count; id++) {
		if (!op_ids_has(&e->rows.frames, id))
			continue;
		const struct op_frame_key *frame = &e->body->frames.items[id].key;
		const bool root = frame->parent == OP_NONE;
		depths.items[id] = root ? 1 : depths.items[frame->parent] + 1;
		if (depths.items[id] > OP_MOST_STACK_DEPTH)
			return op_error_new("cannot store a stack of more than %d frames",
					    OP_MOST_STACK_DEPTH);
		op_buffer_varint(e->out, root ? 0
					      : e->rows.frames.items[id] -
							 e->rows.frames.items[frame->parent]);
		op_buffer_varint(e->out, e->rows.images.items[frame->image]);
		op_buffer_varint(e->out, frame->offset);
	}
	op_put_end(e->out, chunk);
	return NULL;
}

/* Finds the period that most rows have, if any does, by Boyer and Moore's majority vote. */
struct vote {
	uint64_t period;
	size_t lead;
};

static void vote_for(struct vote *vote, struct op_tally tally)
{
	if (!vote->lead)
		vote->period = tally.samples ? tally.period / tally.samples : 0;
	if (!vote->lead || tally.period == tally.samples * vote->period)
		vote->lead++;
	else
		vote->lead--;
}

static void put_tally(struct op_buffer *out, struct op_tally tally, uint64_t usual_period)
{
	const uint64_t excess = tally.period - tally.samples * usual_period;
	op_buffer_varint(out, tally.samples << 1 | (excess != 0));
	if (excess)
		op_buffer_signed_varint(out, (int64_t)excess);
}

/* The row at a place in an order, or NULL past the end. */
#define ROW_AT(e, table, at) \
	((at) < (e)->rows.table.count ? &(e)->body->table.items[(e)->rows.table.items[at]] : NULL)

/* Each of these three writes the next chunk of a context, or returns false if it has no more. */
static bool put_counts(struct encoder *e, uint32_t context)
{
	const struct op_count *first = ROW_AT(e, counts, e->next.counts);
	if (!first || first->key.context != context)
		return false;
	struct vote usual = { 0 };
	size_t end = e->next.counts;
	for (const struct op_count *row = first;
	     row && row->key.context == context && row->key.image == first->key.image;
	     end++, row = ROW_AT(e, counts, end))
		vote_for(&usual, row->tally);

	const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_COUNTS);
	op_buffer_varint(e->out, e->rows.contexts.items[context]);
	op_buffer_varint(e->out, e->rows.images.items[first->key.image]);
	op_buffer_varint(e->out, usual.period);
	for (uint64_t offset = 0; e->next.counts < end; e->next.counts++) {
		const struct op_count *row =
			&e->body->counts.items[e->rows.counts.items[e->next.counts]];
		op_buffer_varint(e->out, row->key.offset - offset);
		put_tally(e->out, row->tally, usual.period);
		offset = row->key.offset;
	}
	op_put_end(e->out, chunk);
	return true;
}

static void put_branch(const struct encoder *e, const struct op_branch *row)
{
	const uint32_t flags =
		(row->key.flags & OP_BRANCH_FLAG_BITS) |
		(row->key.to_image != row->key.from_image ? OP_BRANCH_ELSEWHERE : 0) |
		(row->judged || row->mispredicted ? OP_BRANCH_JUDGED : 0);
	op_buffer_varint(e->out, flags);
	if (flags & OP_BRANCH_ELSEWHERE)
		op_buffer_varint(e->out, e->rows.images.items[row->key.to_image]);
	op_buffer_signed_varint(e->out, (int64_t)(row->key.to - row->key.from));
	if (flags & OP_BRANCH_HAS_RUN)
		op_buffer_varint(e->out, row->key.run_end - row->key.to);
	op_buffer_varint(e->out, row->taken);
	if (flags & OP_BRANCH_JUDGED) {
		op_buffer_varint(e->out, row->judged);
		op_buffer_varint(e->out, row->mispredicted);
	}
}

static bool put_branches(struct encoder *e, uint32_t context)
{
	const struct op_branch *row = ROW_AT(e, branches, e->next.branches);
	if (!row || row->key.context != context)
		return false;
	const uint32_t image = row->key.from_image;
	const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_BRANCHES);
	op_buffer_varint(e->out, e->rows.contexts.items[context]);
	op_buffer_varint(e->out, e->rows.images.items[image]);
	for (uint64_t from = 0; row && row->key.context == context && row->key.from_image == image;
	     e->next.branches++, row = ROW_AT(e, branches, e->next.branches)) {
		op_buffer_varint(e->out, row->key.from - from);
		put_branch(e, row);
		from = row->key.from;
	}
	op_put_end(e->out, chunk);
	return true;
}

static bool put_stacks(struct encoder *e, uint32_t context)
{
	struct vote usual = { 0 };
	size_t end = e->next.stacks;
	for (const struct op_stack *row = ROW_AT(e, stacks, end);
	     row && row->key.context == context; end++, row = ROW_AT(e, stacks, end))
		vote_for(&usual, row->tally);
	if (end == e->next.stacks)
		return false;

	const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_STACKS);
	op_buffer_varint(e->out, e->rows.contexts.items[context]);
	op_buffer_varint(e->out, usual.period);
	for (uint32_t leaf = 0; e->next.stacks < end; e->next.stacks++) {
		const struct op_stack *row =
			&e->body->stacks.items[e->rows.stacks.items[e->next.stacks]];
		op_buffer_varint(e->out, e->rows.frames.items[row->key.leaf] - leaf);
		op_buffer_varint(e->out, (uint64_t)row->key.end << 1 | (row->key.reach != 0));
		if (row->key.reach)
			op_buffer_varint(e->out, row->key.reach);
		put_tally(e->out, row->tally, usual.period);
		leaf = e->rows.frames.items[row->key.leaf];
	}
	op_put_end(e->out, chunk);
	return true;
}

static void put_saved(const struct encoder *e, size_t id)
{
	const struct op_image *image = &e->body->images.items[id];
	if (op_arrangement_has_new_symbols(&e->rows, id)) {
		const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_SYMBOLS);
		op_buffer_varint(e->out, e->rows.images.items[id]);
		uint64_t offset = 0;
		OP_VEC_EACH(symbol, &image->symbols) {
			if (op_arrangement_is_held(&e->rows, id, symbol->offset))
				continue;
			op_buffer_varint(e->out, symbol->offset - offset);
			op_buffer_varint(e->out, symbol->size);
			op_put_text(e->out, symbol->name);
			offset = symbol->offset;
		}
		op_put_end(e->out, chunk);
	}
	if (op_arrangement_has_new_contents(&e->rows, id)) {
		const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_CONTENTS);
		op_buffer_varint(e->out, e->rows.images.items[id]);
		op_buffer_append(e->out, image->contents.bytes, image->contents.size);
		op_put_end(e->out, chunk);
	}
}

struct op_error *op_encode_chunks(const struct op_encode_request *request, struct op_buffer *out)
{
	OP_LOCAL(encoder)
	e = { .head = request->head, .body = request->body, .out = out };
	OP_TRY(op_arrange(request, &e.rows));
	put_table(&e, OP_CHUNK_RECORDINGS, &e.rows.recordings, put_recording);
	put_table(&e, OP_CHUNK_SPANS, &e.rows.spans, put_span);
	put_table(&e, OP_CHUNK_EVENTS, &e.rows.events, put_event);
	put_table(&e, OP_CHUNK_IMAGES, &e.rows.images, put_image);
	put_contexts(&e);
	if (request->whole_head)
		put_ledger(&e);
	if (e.body->stacks.count)
		OP_TRY(put_frames(&e));
	OP_VEC_EACH(context, &e.rows.by_span)
		while (put_counts(&e, *context) || put_branches(&e, *context) ||
		       put_stacks(&e, *context))
			continue;
	for (size_t id = 0; id < e.rows.images.count; id++)
		if (op_ids_has(&e.rows.images, id))
			put_saved(&e, id);
	return op_buffer_check(out);
}

struct op_error *op_encode(const struct op_encode_request *request, struct op_buffer *out)
{
	const size_t start = op_put_fragment_begin(out);
	OP_TRY(op_encode_chunks(request, out));
	return op_put_fragment_end(out, start);
}
