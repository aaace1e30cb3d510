/* { A } { B }: B's symbols, with the change in each one's share since A. */
#include "pp/views/text/layout.h"

struct op_error *op_view_differential(struct op_report *report)
{
	OP_LOCAL(op_pairing) pairing = { 0 };
	OP_TRY(op_pairing_build(report, &pairing));
	OP_LOCAL(op_layout) layout = op_layout_for(report);
	OP_VEC_EACH(listed, &pairing.shown)
		op_layout_measure(&layout, listed);
	OP_TRY(op_layout_open(&layout));
	OP_VEC_EACH(listed, &pairing.shown) {
		struct op_table_line line = op_layout_line(
			&layout, *listed, (struct op_row_ref){ &pairing.tables[1].whole, 0 });
		line.pairing = &pairing;
		op_layout_write(&layout, &line);
	}
	return NULL;
}
