#include "libop/store/format/arrange.h"

void op_arrangement_release(struct op_arrangement *rows)
{
	struct op_ids *const ids[] = { &rows->recordings, &rows->spans,    &rows->events,
				       &rows->images,     &rows->contexts, &rows->frames,
				       &rows->by_span,    &rows->counts,   &rows->branches,
				       &rows->stacks };
	for (size_t i = 0; i < OP_COUNT_OF(ids); i++)
		op_ids_release(ids[i]);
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
		if (all || op_ids_has(ids, i))
			ids->items[i] = next++;
	return next > most ? op_error_new("cannot store more than %u %s at once", most, what)
			   : NULL;
}

bool op_arrangement_is_held(const struct op_arrangement *rows, size_t image, uint64_t offset)
{
	const struct op_image_place_key key =
		op_image_place_of(&rows->body->image_ids.items[image].key, offset);
	return rows->request->held && op_table_find(&rows->request->held->table, &key);
}

bool op_arrangement_has_new_contents(const struct op_arrangement *rows, size_t image)
{
	return rows->body->images.items[image].contents.size &&
	       !op_arrangement_is_held(rows, image, OP_OFFSET_OTHER);
}

bool op_arrangement_has_new_symbols(const struct op_arrangement *rows, size_t image)
{
	OP_VEC_EACH(symbol, &rows->body->images.items[image].symbols)
		if (!op_arrangement_is_held(rows, image, symbol->offset))
			return true;
	return false;
}

static void mark_body(struct op_arrangement *rows)
{
	const struct op_session *body = rows->body;
	OP_VEC_EACH(row, &body->counts) {
		use(&rows->contexts, row->key.context);
		use(&rows->images, row->key.image);
	}
	OP_VEC_EACH(row, &body->branches) {
		use(&rows->contexts, row->key.context);
		use(&rows->images, row->key.from_image);
		use(&rows->images, row->key.to_image);
	}
	OP_VEC_EACH(row, &body->stacks) {
		use(&rows->contexts, row->key.context);
		use(&rows->frames, row->key.leaf);
	}
	for (size_t i = body->frames.count; i--;)
		if (op_ids_has(&rows->frames, i)) {
			use(&rows->frames, body->frames.items[i].key.parent);
			use(&rows->images, body->frames.items[i].key.image);
		}
	for (uint32_t i = 0; i < body->images.count; i++)
		if (!op_ids_has(&rows->images, i) && (op_arrangement_has_new_symbols(rows, i) ||
						      op_arrangement_has_new_contents(rows, i)))
			use(&rows->images, i);
}

static struct op_error *choose_rows(struct op_arrangement *rows)
{
	OP_TRY(op_ids_reset(&rows->recordings, rows->head->recordings.count));
	OP_TRY(op_ids_reset(&rows->spans, rows->head->spans.count));
	OP_TRY(op_ids_reset(&rows->events, rows->head->events.count));
	OP_TRY(op_ids_reset(&rows->images, rows->body->images.count));
	OP_TRY(op_ids_reset(&rows->contexts, rows->body->contexts.count));
	OP_TRY(op_ids_reset(&rows->frames, rows->body->frames.count));
	mark_body(rows);
	for (size_t i = 0; i < rows->contexts.count; i++)
		if (op_ids_has(&rows->contexts, i)) {
			const struct op_context *context = &rows->body->contexts.items[i].key;
			use(&rows->spans, context->span);
			use(&rows->recordings, rows->head->spans.items[context->span].recording);
			use(&rows->events, context->event);
			use(&rows->images, context->application);
		}
	const bool all = rows->request->whole_head;
	OP_TRY(number(&rows->recordings, all, OP_MOST_ROWS, "recordings"));
	OP_TRY(number(&rows->spans, all, OP_MOST_ROWS, "spans"));
	OP_TRY(number(&rows->events, all, OP_MOST_EVENTS, "events"));
	OP_TRY(number(&rows->images, false, OP_MOST_ROWS, "images"));
	OP_TRY(number(&rows->contexts, false, OP_MOST_ROWS, "contexts"));
	return number(&rows->frames, false, OP_MOST_ROWS, "stack frames");
}

/* Sorting. Rows go by context, and contexts by span, so that a checkpoint can work a span at a
 * time. */

#define DECIDE(a, b)                           \
	do {                                   \
		if ((a) != (b))                \
			return OP_ORDER(a, b); \
	} while (0)

typedef int compare_fn(const struct op_arrangement *rows, uint32_t a, uint32_t b);

static int compare_contexts(const struct op_arrangement *rows, uint32_t a, uint32_t b)
{
	return OP_ORDER(rows->body->contexts.items[a].key.span,
			rows->body->contexts.items[b].key.span);
}

static int compare_counts(const struct op_arrangement *rows, uint32_t a, uint32_t b)
{
	const struct op_count_key *x = &rows->body->counts.items[a].key;
	const struct op_count_key *y = &rows->body->counts.items[b].key;
	DECIDE(rows->contexts.items[x->context], rows->contexts.items[y->context]);
	DECIDE(x->image, y->image);
	return OP_ORDER(x->offset, y->offset);
}

static int compare_branches(const struct op_arrangement *rows, uint32_t a, uint32_t b)
{
	const struct op_branch_key *x = &rows->body->branches.items[a].key;
	const struct op_branch_key *y = &rows->body->branches.items[b].key;
	DECIDE(rows->contexts.items[x->context], rows->contexts.items[y->context]);
	DECIDE(x->from_image, y->from_image);
	return OP_ORDER(x->from, y->from);
}

static int compare_stacks(const struct op_arrangement *rows, uint32_t a, uint32_t b)
{
	const struct op_stack_key *x = &rows->body->stacks.items[a].key;
	const struct op_stack_key *y = &rows->body->stacks.items[b].key;
	DECIDE(rows->contexts.items[x->context], rows->contexts.items[y->context]);
	return OP_ORDER(x->leaf, y->leaf);
}

/* qsort_r() is missing from older musl. */
static __thread struct {
	const struct op_arrangement *arrangement;
	compare_fn *compare;
} sorting;

static int compare_positions(const void *a, const void *b)
{
	const uint32_t x = *(const uint32_t *)a;
	const uint32_t y = *(const uint32_t *)b;
	const int order = sorting.compare(sorting.arrangement, x, y);
	return order ? order : OP_ORDER(x, y);
}

static struct op_error *sort(const struct op_arrangement *rows, size_t count, compare_fn *compare,
			     struct op_ids *order)
{
	OP_TRY(op_vec_reserve(order, count));
	for (uint32_t i = 0; i < count; i++)
		order->items[order->count++] = i;
	sorting.arrangement = rows;
	sorting.compare = compare;
	op_vec_sort(order, compare_positions);
	sorting.arrangement = NULL;
	return NULL;
}

static struct op_error *sort_rows(struct op_arrangement *rows)
{
	OP_TRY(sort(rows, rows->body->contexts.count, compare_contexts, &rows->by_span));
	uint32_t next = 0;
	OP_VEC_EACH(id, &rows->by_span)
		if (op_ids_has(&rows->contexts, *id))
			rows->contexts.items[*id] = next++;
	OP_TRY(sort(rows, rows->body->counts.count, compare_counts, &rows->counts));
	OP_TRY(sort(rows, rows->body->branches.count, compare_branches, &rows->branches));
	return sort(rows, rows->body->stacks.count, compare_stacks, &rows->stacks);
}

struct op_error *op_arrange(const struct op_encode_request *request, struct op_arrangement *out)
{
	*out = (struct op_arrangement){ .request = request,
					.head = request->head,
					.body = request->body };
	OP_TRY(choose_rows(out));
	return sort_rows(out);
}
