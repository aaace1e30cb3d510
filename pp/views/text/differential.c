/* { A } { B }: B's symbols, with the change in each one's share since A. */
#include "pp/views/text/layout.h"

struct op_error *op_view_differential(struct op_report *report)
{
	OP_LOCAL(op_pairing) pairing = { 0 };
	OP_TRY(op_pairing_build(report, &pairing));
	OP_LOCAL(op_layout) layout = { .report = report, .pairing = &pairing };
	OP_TRY(op_layout_open(&layout, &pairing.shown));
	OP_VEC_EACH(symbol, &pairing.shown)
		op_layout_write(&layout, symbol, pairing.tables[1].whole);
	return NULL;
}
