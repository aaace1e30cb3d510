#include "pp/views/tables/call_tree.h"

#include "pp/profile/calls/calls.h"

static struct op_error *add_stack(const struct op_report *report, const struct op_stack *stack,
				  struct op_calls *calls, struct op_call_tree *tree)
{
	OP_TRY(op_calls_trace(calls, stack));
	const uint32_t column = op_profile_column_of(report->profile, stack->key.context);
	uint32_t node = OP_NONE;
	for (size_t i = 0; i < calls->path.count; i++) {
		const size_t at =
			op_report_has(report, OP_OPTION_INVERT) ? i : calls->path.count - 1 - i;
		const struct op_call *call = &calls->path.items[at];
		const struct op_row_key key = { call->function, call->owner, node };
		OP_TRY(op_rows_add(&tree->totals, key, column, stack->tally, &node));
		if (!at)
			OP_TRY(op_rows_add(&tree->self, key, column, stack->tally, NULL));
		else if (node == tree->self.rows.count)
			OP_TRY(op_rows_add(&tree->self, key, 0, (struct op_tally){ 0 }, NULL));
	}
	return NULL;
}

static struct op_error *list_children(const struct op_report *report,
				      const struct op_call_tree *tree, struct op_row_ids children,
				      uint32_t depth, op_symbol_list *list)
{
	list->count = 0;
	OP_VEC_EACH(child, &children) {
		const struct op_row_key *key = &tree->totals.rows.items[*child].key;
		const struct op_symbol_row symbol = {
			report->profile,         (uint32_t)key->subject,    key->owner,
			{ &tree->self, *child }, { &tree->totals, *child }, .depth = depth
		};
		if (op_report_shows(report, symbol.total, OP_ALL_SAMPLES))
			OP_TRY(op_vec_push(list, symbol));
	}
	op_symbol_list_sort(report, list);
	return NULL;
}

struct op_error *op_call_tree_build(const struct op_report *report, struct op_call_tree *tree)
{
	OP_TRY(op_symbol_filter_apply(&report->options->filter, report->profile));
	OP_LOCAL(op_calls) calls = { 0 };
	OP_TRY(op_calls_build(report->profile, op_report_has(report, OP_OPTION_INLINE), &calls));
	OP_VEC_EACH(stack, &report->profile->stacks)
		OP_TRY(add_stack(report, stack, &calls, tree));
	OP_LOCAL(op_children) children = { 0 };
	OP_TRY(op_children_build(&tree->totals, tree->totals.rows.count, &children));

	/* An explicit stack, since a session can nest deeply enough to overflow the C stack. */
	OP_AUTO_FREE op_symbol_list waiting = { 0 };
	OP_AUTO_FREE op_symbol_list siblings = { 0 };
	OP_LOCAL(op_ids) functions = { 0 };
	uint32_t parent = OP_NONE;
	uint32_t depth = 0;
	for (;;) {
		OP_TRY(list_children(report, tree, op_children_of(&children, parent), depth,
				     &siblings));
		for (size_t i = siblings.count; i--;)
			OP_TRY(op_vec_push(&waiting, siblings.items[i]));
		if (!waiting.count)
			return op_profile_warn_only_of(report->profile, &functions);
		const struct op_symbol_row node = waiting.items[--waiting.count];
		OP_TRY(op_vec_push(&tree->shown, node));
		OP_TRY(op_vec_push(&functions, node.function));
		parent = node.total.row;
		depth = node.depth + 1;
	}
}

void op_call_tree_release(struct op_call_tree *tree)
{
	op_rows_release(&tree->totals);
	op_rows_release(&tree->self);
	op_vec_release(&tree->shown);
}
