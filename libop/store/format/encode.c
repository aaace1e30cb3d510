#include "libop/store/format/encode.h"

#include "libop/model/merge.h"
#include "libop/store/format/encode_timeline.h"
#include "libop/store/format/rows.h"

/* The commonest offset in an old span then takes one byte, and not ten. */
#define BASE_OFFSET OP_OFFSET_OTHER

struct encoder {
	const struct op_session *head, *body;
	const struct op_offset_set *held;
	bool whole_head;
	uint64_t base_period;
	struct op_buffer *out;

	/* By id: the row's position in the fragment, or OP_NONE if it is left out. */
	struct op_ids recordings, spans, events, images, texts, contexts, frames;

	/* The body's rows in the order to be written. */
	OP_VEC(const struct op_label_text *) by_text;
	OP_VEC(const struct op_context_row *) by_span;
	OP_VEC(const struct op_count *) counts;
	OP_VEC(const struct op_branch *) branches;
	OP_VEC(const struct op_stack *) stacks;
	struct op_timeline_encoder timeline;
};

static void encoder_release(struct encoder *e)
{
	struct op_ids *const ids[] = { &e->recordings, &e->spans,    &e->events, &e->images,
				       &e->texts,      &e->contexts, &e->frames };
	for (size_t i = 0; i < OP_COUNT_OF(ids); i++)
		op_ids_release(ids[i]);
	op_vec_release(&e->by_text);
	op_vec_release(&e->by_span);
	op_vec_release(&e->counts);
	op_vec_release(&e->branches);
	op_vec_release(&e->stacks);
	op_timeline_encoder_release(&e->timeline);
}

static bool is_used(const struct op_ids *ids, size_t id)
{
	return ids->items[id] != OP_NONE;
}

/* Choosing and numbering the rows. */

static void use(struct op_ids *ids, uint32_t id)
{
	if (id != OP_NONE)
		ids->items[id] = 0;
}

static struct op_error *number(struct op_ids *ids, bool all, uint32_t most, const char *what)
{
	uint32_t next = 0;
	for (size_t i = 0; i < ids->count; i++)
		if (all || is_used(ids, i))
			ids->items[i] = next++;
	return next > most ? op_error_new("cannot store more than %u %s at once", most, what)
			   : NULL;
}

static bool writes_symbol(const struct encoder *e, size_t image,
			  const struct op_saved_symbol *symbol)
{
	return !op_offset_set_has(e->held, e->body, image, symbol->offset);
}

static bool writes_contents(const struct encoder *e, size_t image)
{
	return e->body->images.items[image].contents.size &&
	       !op_offset_set_has(e->held, e->body, image, OP_WHOLE_IMAGE);
}

static bool writes_saved(const struct encoder *e, size_t image)
{
	OP_VEC_EACH(symbol, &e->body->images.items[image].symbols)
		if (writes_symbol(e, image, symbol))
			return true;
	return writes_contents(e, image);
}

static void use_span(struct encoder *e, uint32_t span)
{
	use(&e->spans, span);
	use(&e->recordings, e->head->spans.items[span].recording);
}

static void use_context(struct encoder *e, const struct op_context *context)
{
	use_span(e, context->span);
	use(&e->events, context->event);
	use(&e->images, context->application);
	struct op_label labels[OP_MOST_LABELS];
	for (size_t i = op_labels_list(&e->body->labels, context->labels, labels); i--;)
		if (labels[i].text)
			use(&e->texts, (uint32_t)labels[i].number);
}

static void use_timeline(struct encoder *e)
{
	const struct op_timeline *timeline = &e->body->timeline;
	OP_VEC_EACH(track, &e->timeline.tracks)
		use(&e->contexts, track->context);
	OP_VEC_EACH(interval, &timeline->intervals)
		use_span(e, interval->span);
	OP_VEC_EACH(entry, &timeline->entries)
		use(&e->frames, entry->leaf);
	OP_VEC_EACH(mark, &timeline->marks)
		use_span(e, mark->span);
	OP_VEC_EACH(wait, &timeline->waits) {
		use_span(e, e->body->contexts.items[wait->waiter.context].key.span);
		const struct op_party *parties[] = OP_WAIT_PARTIES(wait);
		for (size_t i = 0; i < OP_COUNT_OF(parties); i++)
			if (parties[i]->context != OP_NONE)
				use(&e->frames, parties[i]->leaf);
	}
}

static void use_body(struct encoder *e)
{
	const struct op_session *body = e->body;
	use_timeline(e);
	OP_VEC_EACH(row, &body->counts) {
		use(&e->contexts, row->key.context);
		use(&e->images, row->key.image);
	}
	OP_VEC_EACH(row, &body->branches) {
		use(&e->contexts, row->key.context);
		use(&e->images, row->key.from_image);
		use(&e->images, row->key.to_image);
		if (row->key.flags & OP_BRANCH_HAS_CALLER)
			use(&e->frames, row->key.caller);
	}
	OP_VEC_EACH(row, &body->stacks) {
		use(&e->contexts, row->key.context);
		use(&e->frames, row->key.leaf);
	}
	for (size_t i = body->frames.count; i--;)
		if (is_used(&e->frames, i)) {
			use(&e->frames, body->frames.items[i].key.parent);
			use(&e->images, body->frames.items[i].key.image);
		}
	for (uint32_t i = 0; i < body->images.count; i++)
		if (!is_used(&e->images, i) && writes_saved(e, i))
			use(&e->images, i);
}

static struct op_error *choose_rows(struct encoder *e)
{
	OP_TRY(op_ids_reset(&e->recordings, e->head->recordings.count));
	OP_TRY(op_ids_reset(&e->spans, e->head->spans.count));
	OP_TRY(op_ids_reset(&e->events, e->head->events.count));
	OP_TRY(op_ids_reset(&e->images, e->body->images.count));
	OP_TRY(op_ids_reset(&e->texts, e->body->labels.texts.count));
	OP_TRY(op_ids_reset(&e->contexts, e->body->contexts.count));
	OP_TRY(op_ids_reset(&e->frames, e->body->frames.count));
	use_body(e);
	for (size_t i = 0; i < e->contexts.count; i++)
		if (is_used(&e->contexts, i))
			use_context(e, &e->body->contexts.items[i].key);
	const bool all = e->whole_head;
	OP_TRY(number(&e->recordings, all, OP_MOST_ROWS, "recordings"));
	OP_TRY(number(&e->spans, all, OP_MOST_ROWS, "spans"));
	OP_TRY(number(&e->events, all, OP_MOST_EVENTS, "events"));
	OP_TRY(number(&e->images, false, OP_MOST_ROWS, "images"));
	OP_TRY(number(&e->texts, false, OP_MOST_ROWS, "texts"));
	OP_TRY(number(&e->contexts, false, OP_MOST_ROWS, "contexts"));
	return number(&e->frames, false, OP_MOST_ROWS, "stack frames");
}

/* Sorting. Contexts go by span, so that a checkpoint can work a span at a time. Rows go by context,
 * and then as their chunks need them. Equal ones keep their order. */

static int compare_contexts(const void *a, const void *b)
{
	const struct op_context_row *x = *(const struct op_context_row *const *)a;
	const struct op_context_row *y = *(const struct op_context_row *const *)b;
	return x->key.span != y->key.span ? OP_ORDER(x->key.span, y->key.span) : OP_ORDER(x, y);
}

static int compare_counts(const void *a, const void *b)
{
	const struct op_count_key *x = &(*(const struct op_count *const *)a)->key;
	const struct op_count_key *y = &(*(const struct op_count *const *)b)->key;
	int order = OP_ORDER(x->context, y->context);
	order = order ? order : OP_ORDER(x->image, y->image);
	return order ? order : OP_ORDER(x->offset - BASE_OFFSET, y->offset - BASE_OFFSET);
}

static int compare_branches(const void *a, const void *b)
{
	const struct op_branch_key *x = &(*(const struct op_branch *const *)a)->key;
	const struct op_branch_key *y = &(*(const struct op_branch *const *)b)->key;
	int order = OP_ORDER(x->context, y->context);
	order = order ? order : OP_ORDER(x->from_image, y->from_image);
	order = order ? order : OP_ORDER(x->from, y->from);
	return order ? order : OP_ORDER(x, y);
}

static int compare_stacks(const void *a, const void *b)
{
	const struct op_stack_key *x = &(*(const struct op_stack *const *)a)->key;
	const struct op_stack_key *y = &(*(const struct op_stack *const *)b)->key;
	int order = OP_ORDER(x->context, y->context);
	order = order ? order : OP_ORDER(x->leaf, y->leaf);
	return order ? order : OP_ORDER(x, y);
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp((*(const struct op_label_text *const *)a)->text,
		      (*(const struct op_label_text *const *)b)->text);
}

/* In order, each text shares the most with the one before it. */
static struct op_error *sort_texts(struct encoder *e)
{
	const struct op_labels *labels = &e->body->labels;
	OP_VEC_EACH(row, &labels->texts)
		if (is_used(&e->texts, op_table_id(&labels->texts, row)))
			OP_TRY(op_vec_push(&e->by_text, row));
	op_vec_sort(&e->by_text, compare_texts);
	for (uint32_t i = 0; i < e->by_text.count; i++)
		e->texts.items[op_table_id(&labels->texts, e->by_text.items[i])] = i;
	return NULL;
}

static struct op_error *sort_rows(struct encoder *e)
{
	const struct op_session *body = e->body;
	OP_VEC_EACH(row, &body->contexts)
		if (is_used(&e->contexts, op_table_id(&body->contexts, row)))
			OP_TRY(op_vec_push(&e->by_span, row));
	OP_VEC_EACH(row, &body->counts)
		OP_TRY(op_vec_push(&e->counts, row));
	OP_VEC_EACH(row, &body->branches)
		OP_TRY(op_vec_push(&e->branches, row));
	OP_VEC_EACH(row, &body->stacks)
		OP_TRY(op_vec_push(&e->stacks, row));
	op_vec_sort(&e->by_span, compare_contexts);
	op_vec_sort(&e->counts, compare_counts);
	op_vec_sort(&e->branches, compare_branches);
	op_vec_sort(&e->stacks, compare_stacks);
	for (uint32_t i = 0; i < e->by_span.count; i++)
		e->contexts.items[op_table_id(&body->contexts, e->by_span.items[i])] = i;
	return NULL;
}

/* Tables. */

static void put_context(const struct encoder *e, const struct op_context *context)
{
	op_buffer_varint(e->out, e->spans.items[context->span]);
	op_buffer_varint(e->out, e->events.items[context->event]);
	op_put_optional(e->out, context->application == OP_NONE
					? OP_NONE
					: e->images.items[context->application]);
	struct op_label labels[OP_MOST_LABELS];
	const size_t count = op_labels_list(&e->body->labels, context->labels, labels);
	for (size_t i = 0; i < count; i++)
		if (labels[i].text)
			labels[i].number = e->texts.items[labels[i].number];
	op_put_labels(e->out, labels, count);
}

static void put_row(const struct encoder *e, enum op_chunk type, size_t id)
{
	if (type == OP_CHUNK_RECORDINGS) {
		op_put_recording(e->out, &e->head->recordings.items[id]);
	} else if (type == OP_CHUNK_SPANS) {
		struct op_span span = e->head->spans.items[id];
		span.recording = e->recordings.items[span.recording];
		op_put_span(e->out, &span);
	} else if (type == OP_CHUNK_EVENTS) {
		op_put_event(e->out, &e->head->events.items[id]);
	} else if (type == OP_CHUNK_IMAGES) {
		op_put_image(e->out, &e->body->images.items[id]);
	} else {
		put_context(e, &e->by_span.items[id]->key);
	}
}

/* `ids` says which rows are used. Contexts need none, since by_span has just those. */
static void put_table(const struct encoder *e, enum op_chunk type, const struct op_ids *ids)
{
	const size_t chunk = op_put_chunk_begin(e->out, type);
	for (size_t id = 0; id < (ids ? ids->count : e->by_span.count); id++) {
		if (ids && !is_used(ids, id))
			continue;
		const size_t row = e->out->size;
		put_row(e, type, id);
		op_put_end(e->out, row);
	}
	op_put_end(e->out, chunk);
}

static void put_texts(const struct encoder *e)
{
	const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_TEXTS);
	const char *before = "";
	OP_VEC_EACH(text, &e->by_text) {
		const size_t row = e->out->size;
		op_put_label_text(e->out, (*text)->text, before);
		op_put_end(e->out, row);
		before = (*text)->text;
	}
	op_put_end(e->out, chunk);
}

static void put_ledger(const struct encoder *e)
{
	const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_LEDGER);
	OP_VEC_EACH(entry, &e->head->ledger) {
		const size_t row = e->out->size;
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
	OP_TRY(op_ids_reset(&depths, e->frames.count));
	const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_FRAMES);
	for (size_t id = 0; id < e->frames.count; id++) {
		if (!is_used(&e->frames, id))
			continue;
		const struct op_frame_key *frame = &e->body->frames.items[id].key;
		const bool root = frame->parent == OP_NONE;
		depths.items[id] = root ? 1 : depths.items[frame->parent] + 1;
		if (depths.items[id] > OP_MOST_STACK_DEPTH)
			return op_error_new("cannot store a stack of more than %d frames",
					    OP_MOST_STACK_DEPTH);
		op_buffer_varint(e->out,
				 root ? 0 : e->frames.items[id] - e->frames.items[frame->parent]);
		op_buffer_varint(e->out, e->images.items[frame->image]);
		op_buffer_varint(e->out, frame->offset - BASE_OFFSET);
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

static void put_bases(struct encoder *e)
{
	struct vote usual = { 0 };
	OP_VEC_EACH(row, &e->body->counts)
		vote_for(&usual, row->tally);
	OP_VEC_EACH(row, &e->body->stacks)
		vote_for(&usual, row->tally);
	e->base_period = usual.period;
	const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_BASES);
	op_buffer_varint(e->out, e->base_period);
	op_buffer_signed_varint(e->out, (int64_t)BASE_OFFSET);
	op_put_end(e->out, chunk);
}

/* How many of the sorted rows belong to contexts with a lower id. */
#define ROWS_BEFORE(rows, id) OP_COUNT_LEADING(i, (rows).count, (rows).items[i]->key.context < (id))

/* Writes a chunk for each image. */
static void put_counts(const struct encoder *e, uint32_t context)
{
	const struct op_count *const *rows = e->counts.items;
	const size_t end = ROWS_BEFORE(e->counts, context + 1);
	for (size_t at = ROWS_BEFORE(e->counts, context); at < end;) {
		const uint32_t image = rows[at]->key.image;
		struct vote usual = { 0 };
		for (size_t i = at; i < end && rows[i]->key.image == image; i++)
			vote_for(&usual, rows[i]->tally);

		const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_COUNTS);
		op_buffer_varint(e->out, e->contexts.items[context]);
		op_buffer_varint(e->out, e->images.items[image]);
		op_buffer_varint(e->out, usual.period ^ e->base_period);
		for (uint64_t offset = BASE_OFFSET; at < end && rows[at]->key.image == image;
		     at++) {
			op_buffer_varint(e->out, rows[at]->key.offset - offset);
			op_put_tally(e->out, rows[at]->tally, usual.period);
			offset = rows[at]->key.offset;
		}
		op_put_end(e->out, chunk);
	}
}

static void put_branch(const struct encoder *e, const struct op_branch *row)
{
	const uint32_t flags =
		row->key.flags | (row->taken == 1 ? OP_BRANCH_ONCE : 0) |
		(row->count != row->taken ? OP_BRANCH_SCALED : 0) |
		(row->key.to_image != row->key.from_image ? OP_BRANCH_ELSEWHERE : 0) |
		(row->judged || row->mispredicted ? OP_BRANCH_JUDGED : 0);
	op_buffer_varint(e->out, flags);
	if (flags & OP_BRANCH_ELSEWHERE)
		op_buffer_varint(e->out, e->images.items[row->key.to_image]);
	op_buffer_signed_varint(e->out, (int64_t)(row->key.to - row->key.from));
	if (flags & OP_BRANCH_HAS_RUN)
		op_buffer_varint(e->out, row->key.run_end - row->key.to);
	if (!(flags & OP_BRANCH_ONCE))
		op_buffer_varint(e->out, row->taken);
	if (flags & OP_BRANCH_SCALED)
		op_buffer_varint(e->out, row->count);
	if (flags & OP_BRANCH_JUDGED) {
		op_buffer_varint(e->out, row->judged);
		op_buffer_varint(e->out, row->mispredicted);
	}
	if (flags & OP_BRANCH_HAS_CALLER)
		op_buffer_varint(e->out, e->frames.items[row->key.caller]);
}

/* Writes a chunk for each image that they start in. */
static void put_branches(const struct encoder *e, uint32_t context)
{
	const struct op_branch *const *rows = e->branches.items;
	const size_t end = ROWS_BEFORE(e->branches, context + 1);
	for (size_t at = ROWS_BEFORE(e->branches, context); at < end;) {
		const uint32_t image = rows[at]->key.from_image;
		const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_BRANCHES);
		op_buffer_varint(e->out, e->contexts.items[context]);
		op_buffer_varint(e->out, e->images.items[image]);
		for (uint64_t from = 0; at < end && rows[at]->key.from_image == image; at++) {
			op_buffer_varint(e->out, rows[at]->key.from - from);
			put_branch(e, rows[at]);
			from = rows[at]->key.from;
		}
		op_put_end(e->out, chunk);
	}
}

static void put_stacks(const struct encoder *e, uint32_t context)
{
	const size_t end = ROWS_BEFORE(e->stacks, context + 1);
	size_t at = ROWS_BEFORE(e->stacks, context);
	if (at == end)
		return;
	struct vote usual = { 0 };
	for (size_t i = at; i < end; i++)
		vote_for(&usual, e->stacks.items[i]->tally);

	const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_STACKS);
	op_buffer_varint(e->out, e->contexts.items[context]);
	op_buffer_varint(e->out, usual.period ^ e->base_period);
	for (uint32_t leaf = 0; at < end; at++) {
		const struct op_stack *row = e->stacks.items[at];
		op_buffer_varint(e->out, e->frames.items[row->key.leaf] - leaf);
		op_buffer_varint(e->out, (uint64_t)row->key.end << 1 | op_stack_is_folded(row));
		if (op_stack_is_folded(row))
			op_buffer_varint(e->out, row->key.reach);
		op_put_tally(e->out, row->tally, usual.period);
		leaf = e->frames.items[row->key.leaf];
	}
	op_put_end(e->out, chunk);
}

/* Writes a chunk of symbols from `first` on, for as long as they have one displacement and their
 * addresses rise. Returns where it stopped. */
static size_t put_symbols(const struct encoder *e, size_t id, size_t first)
{
	const struct op_image *image = &e->body->images.items[id];
	const uint64_t displacement = image->symbols.items[first].displacement;
	const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_SYMBOLS);
	op_buffer_varint(e->out, e->images.items[id]);
	if (image->kind == OP_IMAGE_ANON) {
		const int zero_bits = displacement ? __builtin_ctzll(displacement) : 0;
		op_buffer_varint(e->out, (uint64_t)zero_bits);
		op_buffer_varint(e->out, displacement >> zero_bits);
	}
	size_t next = first;
	for (uint64_t address = 0; next < image->symbols.count; next++) {
		const struct op_saved_symbol *symbol = &image->symbols.items[next];
		if (symbol->displacement != displacement || symbol->offset - displacement < address)
			break;
		if (!writes_symbol(e, id, symbol))
			continue;
		op_buffer_varint(e->out, symbol->offset - displacement - address);
		op_buffer_varint(e->out, symbol->size);
		op_put_text(e->out, symbol->name);
		address = symbol->offset - displacement;
	}
	op_put_end(e->out, chunk);
	return next;
}

static void put_saved(const struct encoder *e, size_t id)
{
	const struct op_image *image = &e->body->images.items[id];
	for (size_t at = 0; at < image->symbols.count;)
		at = writes_symbol(e, id, &image->symbols.items[at]) ? put_symbols(e, id, at)
								     : at + 1;
	if (writes_contents(e, id)) {
		const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_CONTENTS);
		op_buffer_varint(e->out, e->images.items[id]);
		op_buffer_append(e->out, image->contents.bytes, image->contents.size);
		op_put_end(e->out, chunk);
	}
}

struct op_error *op_encode_chunks(const struct op_encode_request *request, struct op_buffer *out)
{
	OP_LOCAL(encoder)
	e = { .head = request->head,
	      .body = request->body,
	      .held = request->held,
	      .whole_head = request->whole_head,
	      .out = out };
	OP_TRY(op_timeline_encoder_begin(&e.timeline, e.body));
	OP_TRY(choose_rows(&e));
	OP_TRY(sort_texts(&e));
	OP_TRY(sort_rows(&e));
	put_table(&e, OP_CHUNK_RECORDINGS, &e.recordings);
	put_table(&e, OP_CHUNK_SPANS, &e.spans);
	put_table(&e, OP_CHUNK_EVENTS, &e.events);
	put_table(&e, OP_CHUNK_IMAGES, &e.images);
	if (e.by_text.count)
		put_texts(&e);
	put_table(&e, OP_CHUNK_CONTEXTS, NULL);
	if (request->whole_head)
		put_ledger(&e);
	if (e.body->counts.count || e.body->frames.count)
		put_bases(&e);
	if (e.body->frames.count)
		OP_TRY(put_frames(&e));
	OP_VEC_EACH(row, &e.by_span) {
		const uint32_t context = op_table_id(&e.body->contexts, *row);
		put_counts(&e, context);
		put_branches(&e, context);
		put_stacks(&e, context);
	}
	OP_TRY(op_timeline_encode(&e.timeline,
				  &(struct op_positions){ &e.spans, &e.contexts, &e.frames }, out));
	for (size_t id = 0; id < e.images.count; id++)
		if (is_used(&e.images, id))
			put_saved(&e, id);
	return op_buffer_check(out);
}

struct op_error *op_encode(const struct op_encode_request *request, struct op_buffer *out)
{
	const size_t start = op_put_fragment_begin(out);
	OP_TRY(op_encode_chunks(request, out));
	return op_put_fragment_end(out, start);
}
