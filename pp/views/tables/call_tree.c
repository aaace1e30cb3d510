#include "pp/views/tables/call_tree.h"

#include "pp/profile/calls/calls.h"

/* `path` holds the stack's functions, innermost first. */
static struct op_error *add_stack(const struct op_report *report, const struct op_stack *stack,
				  const struct op_function_ids *path, struct op_call_tree *tree)
{
	const struct op_profile *profile = report->profile;
	const uint32_t column = profile->context_columns[stack->key.context];
	uint32_t node = OP_NONE;
	for (size_t i = 0; i < path->count; i++) {
		const size_t at = op_report_has(report, OP_OPTION_INVERT) ? i : path->count - 1 - i;
		const uint32_t image = op_profile_function(profile, path->items[at])->key.image;
		const struct op_row_key key = {
			path->items[at], op_profile_owner(profile, stack->key.context, image), node
		};
		OP_TRY(op_rows_add(&tree->totals, key, column, stack->tally, &node));
		if (!at)
			OP_TRY(op_rows_add(&tree->self, key, column, stack->tally, NULL));
		else if (node == tree->self.rows.count)
			OP_TRY(op_rows_add(&tree->self, key, 0, (struct op_tally){ 0 }, NULL));
	}
	return NULL;
}

static struct op_error *add_stacks(const struct op_report *report, struct op_call_tree *tree)
{
	OP_LOCAL(op_calls) calls = { 0 };
	OP_LOCAL(op_function_ids) path = { 0 };
	OP_TRY(op_calls_build(report->profile, op_report_has(report, OP_OPTION_INLINE), &calls));
	OP_VEC_EACH(stack, &report->profile->session.stacks) {
		path.count = 0;
		for (uint32_t at = op_calls_leaf(&calls, stack); at != OP_NONE;
		     at = calls.nodes.items[at].key.parent)
			OP_TRY(op_vec_push(&path, calls.nodes.items[at].key.function));
		OP_TRY(add_stack(report, stack, &path, tree));
	}
	return NULL;
}

static struct op_error *list_children(const struct op_report *report,
				      const struct op_call_tree *tree, struct op_row_ids children,
				      struct op_symbol_list *listing)
{
	listing->count = 0;
	OP_VEC_EACH(child, &children) {
		const struct op_row_key *key = &tree->totals.rows.items[*child].key;
		const struct op_symbol_row listed = { report->profile,
						      (uint32_t)key->subject,
						      key->owner,
						      { &tree->self, *child },
						      { &tree->totals, *child } };
		if (op_report_shows(report, report->profile, listed.total,
				    (struct op_row_ref){ &tree->whole, 0 }))
			OP_TRY(op_vec_push(listing, listed));
	}
	op_symbol_list_sort(report, listing);
	return NULL;
}

static struct op_error *warn_only_of_shown(const struct op_report *report,
					   const struct op_call_tree *tree)
{
	OP_LOCAL(op_function_ids) functions = { 0 };
	OP_VEC_EACH(node, &tree->shown)
		OP_TRY(op_vec_push(&functions, node->listed.function));
	return op_profile_warn_only_of(report->profile, &functions);
}

struct op_error *op_call_tree_build(const struct op_report *report, struct op_call_tree *tree)
{
	OP_TRY(op_symbol_filter_apply(&report->options->filter, report->profile));
	OP_TRY(op_report_totals(report->profile, &tree->whole));
	OP_TRY(add_stacks(report, tree));
	OP_LOCAL(op_children) children = { 0 };
	OP_TRY(op_children_build(&tree->totals, tree->totals.rows.count, &children));

	/* Not by recursion: a session decides how deep this goes. */
	OP_LOCAL_VEC(struct op_call_tree_node) waiting = { 0 };
	OP_LOCAL(op_symbol_list) siblings = { 0 };
	uint32_t parent = OP_NONE;
	uint32_t depth = 0;
	for (;;) {
		OP_TRY(list_children(report, tree, op_children_of(&children, parent), &siblings));
		for (size_t i = siblings.count; i--;)
			OP_TRY(op_vec_push(&waiting,
					   (struct op_call_tree_node){ siblings.items[i], depth }));
		if (!waiting.count)
			return warn_only_of_shown(report, tree);
		const struct op_call_tree_node node = waiting.items[--waiting.count];
		OP_TRY(op_vec_push(&tree->shown, node));
		parent = node.listed.total.row;
		depth = node.depth + 1;
	}
}

void op_call_tree_release(struct op_call_tree *tree)
{
	op_rows_release(&tree->totals);
	op_rows_release(&tree->self);
	op_rows_release(&tree->whole);
	op_vec_release(&tree->shown);
}
