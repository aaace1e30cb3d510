#include "libop/store/format/encode.h"

#include "libop/model/merge.h"
#include "libop/store/format/rows.h"

struct encoder {
	const struct op_session *head, *body;
	const struct op_offset_set *held;
	bool whole_head;
	struct op_buffer *out;

	/* By id: the row's position in the fragment, or OP_NONE if it is left out. */
	struct op_ids recordings, spans, events, images, texts, contexts, frames;

	/* Ids in the order to be written: all contexts by span, and the rest by context. */
	struct op_ids by_span, counts, branches, stacks;
	struct {
		size_t counts, branches, stacks;
	} next; /* in those orders */
};

static void encoder_release(struct encoder *e)
{
	struct op_ids *const ids[] = { &e->recordings, &e->spans,    &e->events, &e->images,
				       &e->texts,      &e->contexts, &e->frames, &e->by_span,
				       &e->counts,     &e->branches, &e->stacks };
	for (size_t i = 0; i < OP_COUNT_OF(ids); i++)
		op_ids_release(ids[i]);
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
	return !op_offset_set_has_symbol(e->held, e->body, image, symbol->offset);
}

static bool writes_contents(const struct encoder *e, size_t image)
{
	return e->body->images.items[image].contents.size &&
	       !op_offset_set_has_contents(e->held, e->body, image);
}

static bool writes_saved(const struct encoder *e, size_t image)
{
	OP_VEC_EACH(symbol, &e->body->images.items[image].symbols)
		if (writes_symbol(e, image, symbol))
			return true;
	return writes_contents(e, image);
}

static void use_context(struct encoder *e, const struct op_context *context)
{
	use(&e->spans, context->span);
	use(&e->recordings, e->head->spans.items[context->span].recording);
	use(&e->events, context->event);
	use(&e->images, context->application);
	struct op_label labels[OP_MOST_LABELS];
	for (size_t i = op_labels_list(&e->body->labels, context->labels, labels); i--;)
		if (labels[i].text)
			use(&e->texts, (uint32_t)labels[i].number);
}

static void use_body(struct encoder *e)
{
	const struct op_session *body = e->body;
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

/* Sorting. Rows go by context, and contexts by span, so that a checkpoint can work a span at a
 * time. */

#define DECIDE(a, b)                           \
	do {                                   \
		if ((a) != (b))                \
			return OP_ORDER(a, b); \
	} while (0)

typedef int compare_fn(const struct encoder *e, uint32_t a, uint32_t b);

static int compare_contexts(const struct encoder *e, uint32_t a, uint32_t b)
{
	return OP_ORDER(e->body->contexts.items[a].key.span, e->body->contexts.items[b].key.span);
}

static int compare_counts(const struct encoder *e, uint32_t a, uint32_t b)
{
	const struct op_count_key *x = &e->body->counts.items[a].key;
	const struct op_count_key *y = &e->body->counts.items[b].key;
	DECIDE(e->contexts.items[x->context], e->contexts.items[y->context]);
	DECIDE(x->image, y->image);
	return OP_ORDER(x->offset, y->offset);
}

static int compare_branches(const struct encoder *e, uint32_t a, uint32_t b)
{
	const struct op_branch_key *x = &e->body->branches.items[a].key;
	const struct op_branch_key *y = &e->body->branches.items[b].key;
	DECIDE(e->contexts.items[x->context], e->contexts.items[y->context]);
	DECIDE(x->from_image, y->from_image);
	return OP_ORDER(x->from, y->from);
}

static int compare_stacks(const struct encoder *e, uint32_t a, uint32_t b)
{
	const struct op_stack_key *x = &e->body->stacks.items[a].key;
	const struct op_stack_key *y = &e->body->stacks.items[b].key;
	DECIDE(e->contexts.items[x->context], e->contexts.items[y->context]);
	return OP_ORDER(x->leaf, y->leaf);
}

/* qsort_r() is missing from older musl. */
static __thread struct {
	const struct encoder *encoder;
	compare_fn *compare;
} sorting;

static int compare_positions(const void *a, const void *b)
{
	const uint32_t x = *(const uint32_t *)a;
	const uint32_t y = *(const uint32_t *)b;
	const int order = sorting.compare(sorting.encoder, x, y);
	return order ? order : OP_ORDER(x, y);
}

static struct op_error *sort(const struct encoder *e, size_t count, compare_fn *compare,
			     struct op_ids *order)
{
	OP_TRY(op_vec_reserve(order, count));
	for (uint32_t i = 0; i < count; i++)
		order->items[order->count++] = i;
	sorting.encoder = e;
	sorting.compare = compare;
	op_vec_sort(order, compare_positions);
	sorting.encoder = NULL;
	return NULL;
}

static struct op_error *sort_rows(struct encoder *e)
{
	OP_TRY(sort(e, e->body->contexts.count, compare_contexts, &e->by_span));
	uint32_t next = 0;
	OP_VEC_EACH(id, &e->by_span)
		if (is_used(&e->contexts, *id))
			e->contexts.items[*id] = next++;
	OP_TRY(sort(e, e->body->counts.count, compare_counts, &e->counts));
	OP_TRY(sort(e, e->body->branches.count, compare_branches, &e->branches));
	return sort(e, e->body->stacks.count, compare_stacks, &e->stacks);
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
	} else if (type == OP_CHUNK_TEXTS) {
		op_put_text(e->out, e->body->labels.texts.items[id].text);
	} else {
		put_context(e, &e->body->contexts.items[id].key);
	}
}

static void put_table(const struct encoder *e, enum op_chunk type, const struct op_ids *ids)
{
	const size_t chunk = op_put_chunk_begin(e->out, type);
	for (size_t i = 0; i < ids->count; i++) {
		const size_t id = type == OP_CHUNK_CONTEXTS ? e->by_span.items[i] : i;
		if (!is_used(ids, id))
			continue;
		const size_t row = op_put_row_begin(e->out);
		put_row(e, type, id);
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
	((at) < (e)->table.count ? &(e)->body->table.items[(e)->table.items[at]] : NULL)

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
	op_buffer_varint(e->out, e->contexts.items[context]);
	op_buffer_varint(e->out, e->images.items[first->key.image]);
	op_buffer_varint(e->out, usual.period);
	for (uint64_t offset = 0; e->next.counts < end; e->next.counts++) {
		const struct op_count *row =
			&e->body->counts.items[e->counts.items[e->next.counts]];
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

static bool put_branches(struct encoder *e, uint32_t context)
{
	const struct op_branch *row = ROW_AT(e, branches, e->next.branches);
	if (!row || row->key.context != context)
		return false;
	const uint32_t image = row->key.from_image;
	const size_t chunk = op_put_chunk_begin(e->out, OP_CHUNK_BRANCHES);
	op_buffer_varint(e->out, e->contexts.items[context]);
	op_buffer_varint(e->out, e->images.items[image]);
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
	op_buffer_varint(e->out, e->contexts.items[context]);
	op_buffer_varint(e->out, usual.period);
	for (uint32_t leaf = 0; e->next.stacks < end; e->next.stacks++) {
		const struct op_stack *row =
			&e->body->stacks.items[e->stacks.items[e->next.stacks]];
		op_buffer_varint(e->out, e->frames.items[row->key.leaf] - leaf);
		op_buffer_varint(e->out, (uint64_t)row->key.end << 1 | op_stack_is_folded(row));
		if (op_stack_is_folded(row))
			op_buffer_varint(e->out, row->key.reach);
		put_tally(e->out, row->tally, usual.period);
		leaf = e->frames.items[row->key.leaf];
	}
	op_put_end(e->out, chunk);
	return true;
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
	OP_TRY(choose_rows(&e));
	OP_TRY(sort_rows(&e));
	put_table(&e, OP_CHUNK_RECORDINGS, &e.recordings);
	put_table(&e, OP_CHUNK_SPANS, &e.spans);
	put_table(&e, OP_CHUNK_EVENTS, &e.events);
	put_table(&e, OP_CHUNK_IMAGES, &e.images);
	if (e.texts.count)
		put_table(&e, OP_CHUNK_TEXTS, &e.texts);
	put_table(&e, OP_CHUNK_CONTEXTS, &e.contexts);
	if (request->whole_head)
		put_ledger(&e);
	if (e.body->frames.count)
		OP_TRY(put_frames(&e));
	OP_VEC_EACH(context, &e.by_span)
		while (put_counts(&e, *context) || put_branches(&e, *context) ||
		       put_stacks(&e, *context))
			continue;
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
