/* --tree and --invert: a row for each call path, its name indented by its depth. */
#include "pp/views/tables/call_tree.h"
#include "pp/views/text/layout.h"

struct op_error *op_view_tree(struct op_report *report)
{
	OP_LOCAL(op_call_tree) tree = { 0 };
	OP_TRY(op_call_tree_build(report, &tree));
	OP_LOCAL(op_layout) layout = { .report = report };
	OP_TRY(op_layout_open(&layout, &tree.shown));
	OP_VEC_EACH(node, &tree.shown)
		op_layout_write(&layout, node, OP_ALL_SAMPLES);
	return NULL;
}
