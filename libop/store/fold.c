#include "libop/store/fold.h"

#include "libop/store/merge.h"
#include "libop/store/places.h"

/* Stacks go before counts, so that a stack that stays always has its count. */
#define STACK_FACTOR 4

struct sum {
	struct sum_key {
		uint64_t offset;
		uint32_t image;
		uint32_t stage;
		struct op_context context;
	} key;
	uint64_t weight;
};

/* What a rare row is summed with, to see whether that is rare too. */
enum stage {
	SAME_CONTEXT,
	SAME_APPLICATION,
	SAME_IMAGE, /* every row is in this one */
	SAME_LEAF,
};

struct fold {
	const struct op_folding *folding;
	struct op_transfer transfer;
	OP_TABLE(struct sum) sums;
};

static void fold_release(struct fold *fold)
{
	op_transfer_release(&fold->transfer);
	op_table_release(&fold->sums);
}

static char other_name[] = OP_NAME_OTHER;
static char *other_paths[] = { other_name };
static const struct op_image other_image = { .paths = { other_paths, 1, 1 } };

struct op_digest op_fold_other_key(void)
{
	return op_image_key(&other_image);
}

static struct op_context context_of(const struct fold *fold, uint32_t id)
{
	return fold->transfer.from->contexts.items[id].key;
}

static uint64_t least(const struct fold *fold, uint32_t context)
{
	return fold->folding->least[context_of(fold, context).span];
}

static struct sum_key key_at(const struct fold *fold, enum stage stage, struct op_count_key place)
{
	struct sum_key key = { .offset = stage == SAME_LEAF ? place.offset : 0,
			       .image = place.image,
			       .stage = stage,
			       .context = context_of(fold, place.context) };
	if (stage == SAME_APPLICATION || stage == SAME_IMAGE)
		key.context.tgid = key.context.tid = key.context.cpu = OP_NONE;
	if (stage == SAME_IMAGE)
		key.context.application = OP_NONE;
	return key;
}

static struct op_error *add_to_sum(struct fold *fold, enum stage stage, struct op_count_key place,
				   uint64_t weight)
{
	const struct sum_key key = key_at(fold, stage, place);
	struct sum *sum = op_table_put(&fold->sums, &key);
	if (!sum)
		return op_error_no_memory();
	sum->weight += weight;
	return NULL;
}

static bool is_rare(const struct fold *fold, enum stage stage, struct op_count_key place)
{
	const struct sum_key key = key_at(fold, stage, place);
	const struct sum *sum = op_table_find(&fold->sums, &key);
	const uint64_t factor = stage >= SAME_IMAGE ? STACK_FACTOR : 1;
	return !sum || sum->weight / factor < least(fold, place.context);
}

static struct op_error *weigh(struct fold *fold, struct op_count_key place, uint64_t weight)
{
	if (weight < least(fold, place.context) || place.offset == OP_OFFSET_OTHER) {
		OP_TRY(add_to_sum(fold, SAME_CONTEXT, place, weight));
		OP_TRY(add_to_sum(fold, SAME_APPLICATION, place, weight));
	}
	return add_to_sum(fold, SAME_IMAGE, place, weight);
}

static struct op_count_key branch_place(const struct op_branch *row)
{
	return (struct op_count_key){ row->key.from, row->key.from_image, row->key.context };
}

static struct op_count_key stack_place(const struct fold *fold, const struct op_stack *row)
{
	const struct op_frame_key *leaf = &fold->transfer.from->frames.items[row->key.leaf].key;
	return (struct op_count_key){ leaf->offset, leaf->image, row->key.context };
}

static bool stack_stays(const struct fold *fold, const struct op_stack *row)
{
	const uint64_t limit = least(fold, row->key.context);
	return !limit || row->tally.samples / STACK_FACTOR >= limit;
}

static struct op_error *weigh_all(struct fold *fold)
{
	const struct op_session *from = fold->transfer.from;
	OP_VEC_EACH(row, &from->counts)
		OP_TRY(weigh(fold, row->key, row->tally.samples));
	OP_VEC_EACH(row, &from->branches)
		OP_TRY(weigh(fold, branch_place(row), row->taken));
	OP_VEC_EACH(row, &from->stacks)
		if (!stack_stays(fold, row) || row->key.end == OP_STACK_FOLDED)
			OP_TRY(add_to_sum(fold, SAME_LEAF, stack_place(fold, row),
					  row->tally.samples));
	return NULL;
}

/* "[unknown]" and its like have no addresses to lose, and keep their names. */
static bool has_addresses(const struct fold *fold, uint32_t image)
{
	return fold->transfer.from->images.items[image].kind != OP_IMAGE_UNKNOWN;
}

static bool image_goes(const struct fold *fold, struct op_count_key place)
{
	return has_addresses(fold, place.image) && is_rare(fold, SAME_IMAGE, place);
}

static bool row_stays(const struct fold *fold, struct op_count_key place, uint64_t weight)
{
	return weight >= least(fold, place.context) && !image_goes(fold, place);
}

/* Changes a rare row's place to its new one, in the session *into. */
static struct op_error *move(struct fold *fold, struct op_count_key *place,
			     struct op_session **into)
{
	const struct op_count_key old = *place;
	const bool whole = image_goes(fold, old);
	const bool threads_go = whole || is_rare(fold, SAME_CONTEXT, old);
	const bool application_goes = whole || (threads_go && is_rare(fold, SAME_APPLICATION, old));
	*into = whole && fold->folding->strays ? fold->folding->strays : fold->transfer.into;

	struct op_context context =
		key_at(fold, threads_go ? SAME_APPLICATION : SAME_CONTEXT, old).context;
	OP_TRY(application_goes ? op_session_add_image(*into, &other_image, &context.application)
				: op_transfer_image(&fold->transfer, &context.application));
	if (whole)
		place->image = context.application;
	else
		OP_TRY(op_transfer_image(&fold->transfer, &place->image));
	if (has_addresses(fold, old.image))
		place->offset = OP_OFFSET_OTHER;
	return op_session_add_context(*into, &context, &place->context);
}

static struct op_error *fold_count(struct fold *fold, struct op_count row,
				   struct op_session *folded)
{
	if (row_stays(fold, row.key, row.tally.samples))
		return op_transfer_count(&fold->transfer, row);
	const struct op_context context = context_of(fold, row.key.context);
	const uint64_t offset = row.key.offset;
	struct op_session *into = NULL;
	OP_TRY(move(fold, &row.key, &into));
	OP_TRY(op_session_add_count(into, &row));
	const struct op_ledger_row note = { { context.span, context.event, OP_LEDGER_FOLDED },
					    row.tally.samples };
	return offset == row.key.offset ? NULL : op_session_add_to_ledger(folded, &note);
}

static struct op_error *fold_branch(struct fold *fold, struct op_branch row)
{
	struct op_count_key place = branch_place(&row);
	if (row_stays(fold, place, row.taken))
		return op_transfer_branch(&fold->transfer, row);
	struct op_session *into = NULL;
	OP_TRY(move(fold, &place, &into));
	row.key = (struct op_branch_key){ .from = OP_OFFSET_OTHER,
					  .to = OP_OFFSET_OTHER,
					  .from_image = place.image,
					  .to_image = place.image,
					  .context = place.context };
	return op_session_add_branch(into, &row);
}

static struct op_error *fold_stack(struct fold *fold, struct op_stack row)
{
	if (stack_stays(fold, &row))
		return op_transfer_stack(&fold->transfer, row);
	const struct op_count_key place = stack_place(fold, &row);
	if (is_rare(fold, SAME_LEAF, place))
		return NULL;
	struct op_frame_key leaf = { place.offset, place.image, OP_NONE };
	OP_TRY(op_transfer_image(&fold->transfer, &leaf.image));
	OP_TRY(op_transfer_context(&fold->transfer, &row.key.context));
	OP_TRY(op_session_add_frame(fold->transfer.into, &leaf, &row.key.leaf));
	row.key.end = OP_STACK_FOLDED;
	return op_session_add_stack(fold->transfer.into, &row);
}

#define SWAP(a, b)                        \
	do {                              \
		__typeof__(a) kept = (a); \
		(a) = (b);                \
		(b) = kept;               \
	} while (0)

static void swap_samples(struct op_session *a, struct op_session *b)
{
	SWAP(a->images, b->images);
	SWAP(a->image_ids, b->image_ids);
	SWAP(a->contexts, b->contexts);
	SWAP(a->counts, b->counts);
	SWAP(a->frames, b->frames);
	SWAP(a->stacks, b->stacks);
	SWAP(a->branches, b->branches);
}

struct op_error *op_fold_rare(struct op_session *session, const struct op_folding *folding)
{
	OP_LOCAL(op_session) less = { 0 };
	OP_LOCAL(fold) fold = { .folding = folding,
				.transfer = { .into = &less, .from = session } };
	OP_TRY(op_transfer_begin(&fold.transfer));
	OP_TRY(weigh_all(&fold));
	OP_VEC_EACH(row, &session->counts)
		OP_TRY(fold_count(&fold, *row, &less));
	OP_VEC_EACH(row, &session->branches)
		OP_TRY(fold_branch(&fold, *row));
	OP_VEC_EACH(row, &session->stacks)
		OP_TRY(fold_stack(&fold, *row));

	/* Room first, so that a failure changes no total. */
	OP_VEC_EACH(row, &less.ledger)
		OP_TRY(op_session_add_to_ledger(folding->ledger,
						&(struct op_ledger_row){ .key = row->key }));
	OP_VEC_EACH(row, &less.ledger)
		OP_TRY(op_session_add_to_ledger(folding->ledger, row));
	swap_samples(session, &less);
	return NULL;
}

static struct op_error *join_spans(struct op_session *session)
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
	SWAP(*session, joined);
	return NULL;
}

static struct op_error *fold_evenly(struct op_session *session, uint64_t limit)
{
	OP_LOCAL_VEC(uint64_t) limits = { 0 };
	for (size_t i = 0; i < session->spans.count; i++)
		OP_TRY(op_vec_push(&limits, limit));
	OP_TRY(op_fold_rare(session,
			    &(struct op_folding){ .least = limits.items, .ledger = session }));
	OP_LOCAL(op_places) places = { 0 };
	OP_TRY(op_places_add(&places, session));
	OP_VEC_EACH(image, &session->images)
		OP_TRY(op_places_prune(&places, image));
	return NULL;
}

struct op_error *op_session_fold(struct op_session *session, uint64_t max_bytes)
{
	if (op_session_bytes(session) > max_bytes && session->spans.count > 1)
		OP_TRY(join_spans(session));
	for (uint64_t limit = 0; limit < UINT64_MAX / 2 && op_session_bytes(session) > max_bytes;
	     limit = limit ? 2 * limit : 1)
		OP_TRY(fold_evenly(session, limit));
	return NULL;
}
