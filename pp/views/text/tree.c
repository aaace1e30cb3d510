/* --tree and --invert: a row for each call path, its name indented by its depth. */
#include "pp/views/tables/call_tree.h"
#include "pp/views/text/layout.h"

struct op_error *op_view_tree(struct op_report *report)
{
	OP_LOCAL(op_call_tree) tree = { 0 };
	OP_TRY(op_call_tree_build(report, &tree));
	OP_LOCAL(op_layout) layout = op_layout_for(report);
	OP_VEC_EACH(node, &tree.shown)
		op_layout_measure(&layout, &node->listed);
	OP_TRY(op_layout_open(&layout));
	OP_VEC_EACH(node, &tree.shown) {
		struct op_table_line line = op_layout_line(&layout, node->listed,
							   (struct op_row_ref){ &tree.whole, 0 });
		line.depth = node->depth;
		op_layout_write(&layout, &line);
	}
	return NULL;
}
