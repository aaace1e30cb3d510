/* Folding stacks from the leaf toward the root.
 *
 * A frame stays if enough of its application's samples pass through it, so what stays of a stack is
 * always its outer end, and callers keep their totals. The recorder does not know where functions
 * begin and end. But the rare frames under one call are nearly always in one function, so they
 * become one range of addresses, which a report can name if it is. */
#include "libop/store/retention/ranking.h"

/* What one call, or the root, leads to in one image. */
struct callee {
	struct callee_key {
		uint32_t parent, image;
	} key;
	double weight;
	uint32_t series;      /* of its frame with the most */
	double best;          /* the worth of its best frame */
	uint64_t first, last; /* the offsets of its rare frames, if has_range */
	bool has_range;
};

/* The stacks of one application, span and event are a group, and are folded together. Those of one
 * set of labels and one op_stack_end are a series: its stacks can become one row, and those of two
 * cannot. */
struct sorted_stack {
	uint32_t group[3];
	uint32_t series[2];
	uint32_t id;
};

/* What passes through a frame in the group at hand. */
struct flow {
	double weight;
	uint32_t series;      /* how many */
	uint32_t last_series; /* numbered from 1 */
	bool charged;         /* in any group */
};

struct stack_fold {
	struct op_ranking *ranking;
	const struct op_session *from;
	OP_VEC(struct sorted_stack) order;
	struct op_ids frames; /* of the group */
	struct flow *flows;   /* by frame */
	OP_TABLE(struct callee) callees;
};

static void stack_fold_release(struct stack_fold *fold)
{
	op_vec_release(&fold->order);
	op_ids_release(&fold->frames);
	free(fold->flows);
	op_table_release(&fold->callees);
}

static const struct op_frame_key *frame_at(const struct stack_fold *fold, uint32_t id)
{
	return &fold->from->frames.items[id].key;
}

static const struct op_stack *stack_at(const struct stack_fold *fold, size_t position)
{
	return &fold->from->stacks.items[fold->order.items[position].id];
}

static uint32_t leaf_image(const struct stack_fold *fold, const struct op_stack *row)
{
	return frame_at(fold, row->key.leaf)->image;
}

static double weight_of(const struct stack_fold *fold, const struct op_stack *row)
{
	return op_ranking_weight(fold->ranking, row->key.context, row->tally);
}

/* Its weight for each row that it costs: a frame that stays costs one for each series. */
static double worth_of(const struct stack_fold *fold, uint32_t frame)
{
	return fold->flows[frame].weight / fold->flows[frame].series;
}

static int frame_rank(const struct stack_fold *fold, uint32_t context, uint32_t frame)
{
	return op_ranking_rank(fold->ranking, context, OP_DETAIL_FRAME, worth_of(fold, frame),
			       frame_at(fold, frame)->offset + frame);
}

static int stack_rank(const struct stack_fold *fold, const struct op_stack *row)
{
	return op_ranking_rank(fold->ranking, row->key.context, OP_DETAIL_STACK,
			       weight_of(fold, row),
			       frame_at(fold, row->key.leaf)->offset + row->key.leaf);
}

static struct op_error *find_callee(struct stack_fold *fold, uint32_t frame, struct callee **out)
{
	const struct callee_key key = { frame_at(fold, frame)->parent,
					frame_at(fold, frame)->image };
	*out = op_table_put(&fold->callees, &key);
	return *out ? NULL : op_error_no_memory();
}

static struct op_error *add_flow(struct stack_fold *fold, const struct op_stack *row,
				 uint32_t series)
{
	const double weight = weight_of(fold, row);
	for (uint32_t at = op_stack_innermost_code(fold->from, row); at != OP_NONE;
	     at = frame_at(fold, at)->parent) {
		struct flow *flow = &fold->flows[at];
		if (!flow->series)
			OP_TRY(op_vec_push(&fold->frames, at));
		flow->weight += weight;
		flow->series += flow->last_series != series;
		flow->last_series = series;
	}
	return NULL;
}

static struct op_error *add_weights(struct stack_fold *fold, size_t first, size_t end)
{
	OP_VEC_EACH(frame, &fold->frames)
		fold->flows[*frame] = (struct flow){ .charged = fold->flows[*frame].charged };
	fold->frames.count = 0;
	op_table_release(&fold->callees);
	const struct sorted_stack *order = fold->order.items;
	uint32_t series = 0;
	for (size_t i = first; i < end; i++) {
		series += i == first ||
			  memcmp(order[i].series, order[i - 1].series, sizeof order->series) != 0;
		OP_TRY(add_flow(fold, stack_at(fold, i), series));
	}
	OP_VEC_EACH(frame, &fold->frames) {
		struct callee *callee = NULL;
		OP_TRY(find_callee(fold, *frame, &callee));
		callee->weight += fold->flows[*frame].weight;
		callee->series = OP_MAX(callee->series, fold->flows[*frame].series);
		callee->best = OP_MAX(callee->best, worth_of(fold, *frame));
	}
	return NULL;
}

static void charge_group(struct stack_fold *fold, size_t first, size_t end)
{
	const uint32_t context = stack_at(fold, first)->key.context;
	for (size_t i = first; i < end; i++)
		op_ranking_charge(fold->ranking, context, OP_DETAIL_STACK,
				  stack_rank(fold, stack_at(fold, i)), OP_NONE);
	OP_VEC_EACH(frame, &fold->frames) {
		if (!fold->flows[*frame].charged)
			op_ranking_charge(fold->ranking, context, OP_DETAIL_FRAME,
					  frame_rank(fold, context, *frame),
					  frame_at(fold, *frame)->image);
		fold->flows[*frame].charged = true;
	}
}

/* A whole stack must find its count, which may keep labels that are rare among the stacks. */
static bool stays_whole(const struct stack_fold *fold, const struct op_stack *row)
{
	const struct op_ranking *ranking = fold->ranking;
	const uint32_t id = row->key.context;
	if (ranking->contexts.items[id].consumer->level <= OP_MINOR_RANKS)
		return true;
	return !op_stack_is_folded(row) && op_ranking_keeps(ranking, id, stack_rank(fold, row)) &&
	       !op_ranking_image_goes(ranking, id, leaf_image(fold, row)) &&
	       !op_ranking_place(ranking, id, leaf_image(fold, row))->lost_labels;
}

/* The outermost frame that goes, or OP_NONE if all stay. A leaf or a range never stays as it is. */
static uint32_t find_cut(const struct stack_fold *fold, const struct op_stack *row)
{
	const uint32_t innermost = op_stack_innermost_code(fold->from, row);
	uint32_t cut = innermost == row->key.leaf || row->key.reach > 1 ? innermost : OP_NONE;
	for (uint32_t at = innermost; at != OP_NONE; at = frame_at(fold, at)->parent)
		if (!op_ranking_keeps(fold->ranking, row->key.context,
				      frame_rank(fold, row->key.context, at)))
			cut = at;
	return cut;
}

static struct op_error *widen_range(struct stack_fold *fold, const struct op_stack *row)
{
	const uint32_t cut = find_cut(fold, row);
	if (cut == OP_NONE)
		return NULL;
	struct callee *callee = NULL;
	OP_TRY(find_callee(fold, cut, &callee));
	const uint64_t first = frame_at(fold, cut)->offset;
	uint64_t last = first;
	if (op_stack_is_folded(row) && cut == op_stack_innermost_code(fold->from, row))
		last += OP_MIN(row->key.reach - 1, UINT64_MAX - first);
	callee->first = callee->has_range ? OP_MIN(callee->first, first) : first;
	callee->last = callee->has_range ? OP_MAX(callee->last, last) : last;
	callee->has_range = true;
	return NULL;
}

/* Adds the frames that stay, and the range in place of the next unless that is rare too. */
static struct op_error *add_outer_end(struct stack_fold *fold, const struct op_stack *row,
				      struct op_stack_key *key, bool *ends_in_leaf)
{
	struct op_transfer *transfer = &fold->ranking->transfer;
	const uint32_t cut = find_cut(fold, row);
	key->reach = 1;
	key->leaf = cut == OP_NONE ? op_stack_innermost_code(fold->from, row)
				   : frame_at(fold, cut)->parent;
	OP_TRY(op_transfer_frame(transfer, &key->leaf));
	if (cut == OP_NONE)
		return NULL;

	struct callee *callee = NULL;
	OP_TRY(find_callee(fold, cut, &callee));
	const int rank = op_ranking_rank(fold->ranking, row->key.context, OP_DETAIL_CALLEE,
					 OP_MAX(callee->weight / callee->series, callee->best),
					 callee->key.parent);
	if (!op_ranking_keeps(fold->ranking, row->key.context, rank) ||
	    callee->last - callee->first >= UINT32_MAX || callee->last == OP_OFFSET_OTHER)
		return NULL;
	struct op_frame_key range = { callee->first, callee->key.image, key->leaf };
	key->reach = (uint32_t)(callee->last - callee->first + 1);
	*ends_in_leaf = cut == row->key.leaf;
	OP_TRY(op_transfer_image(transfer, &range.image));
	return op_session_add_frame(transfer->into, &range, &key->leaf);
}

static struct op_error *fold_stack(struct stack_fold *fold, const struct op_stack *row)
{
	struct op_ranking *ranking = fold->ranking;
	struct op_session *into = ranking->transfer.into;
	struct op_stack left = *row;
	struct op_frame_key other = { OP_OFFSET_OTHER, leaf_image(fold, row), OP_NONE };
	const bool whole = stays_whole(fold, row);
	OP_TRY(op_ranking_transfer(ranking, into, whole, &left.key.context, &other.image));
	if (whole) {
		OP_TRY(op_transfer_frame(&ranking->transfer, &left.key.leaf));
		return op_session_add_stack(into, &left);
	}

	if (!op_stack_is_folded(row))
		OP_TRY(op_ranking_note(ranking, row->key.context, OP_LEDGER_FOLDED_STACKS,
				       row->tally.samples));
	bool ends_in_leaf = false;
	OP_TRY(add_outer_end(fold, row, &left.key, &ends_in_leaf));
	other.parent = left.key.leaf;
	if (!ends_in_leaf ||
	    op_ranking_image_goes(ranking, row->key.context, leaf_image(fold, row)))
		OP_TRY(op_session_add_frame(into, &other, &left.key.leaf));
	return op_session_add_stack(into, &left);
}

static struct op_error *fold_group(struct stack_fold *fold, size_t first, size_t end)
{
	OP_TRY(add_weights(fold, first, end));
	if (fold->ranking->step == OP_STEP_WEIGH) {
		charge_group(fold, first, end);
		return NULL;
	}
	for (size_t i = first; i < end; i++)
		if (!stays_whole(fold, stack_at(fold, i)))
			OP_TRY(widen_range(fold, stack_at(fold, i)));
	for (size_t i = first; i < end; i++)
		OP_TRY(fold_stack(fold, stack_at(fold, i)));
	return NULL;
}

static int compare_sorted(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct sorted_stack));
}

static struct op_error *sort_stacks(struct stack_fold *fold)
{
	for (uint32_t id = 0; id < fold->from->stacks.count; id++) {
		const struct op_stack *row = &fold->from->stacks.items[id];
		const struct op_context *context =
			&fold->from->contexts.items[row->key.context].key;
		const struct op_ranked_place *place =
			op_ranking_place(fold->ranking, row->key.context, leaf_image(fold, row));
		const struct sorted_stack sorted = { { context->span, context->event,
						       context->application },
						     { place->kept_labels, row->key.end },
						     id };
		OP_TRY(op_vec_push(&fold->order, sorted));
	}
	op_vec_sort(&fold->order, compare_sorted);
	return NULL;
}

struct op_error *op_fold_stacks(struct op_ranking *ranking)
{
	OP_LOCAL(stack_fold) fold = { .ranking = ranking, .from = ranking->transfer.from };
	fold.flows = calloc(fold.from->frames.count + 1, sizeof *fold.flows);
	if (!fold.flows)
		return op_error_no_memory();
	OP_TRY(sort_stacks(&fold));
	const struct sorted_stack *order = fold.order.items;
	for (size_t first = 0, end = 0; first < fold.order.count; first = end) {
		while (end < fold.order.count &&
		       !memcmp(order[end].group, order[first].group, sizeof order->group))
			end++;
		OP_TRY(fold_group(&fold, first, end));
	}
	return NULL;
}
