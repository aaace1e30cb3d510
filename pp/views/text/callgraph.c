/* --callgraph: a block for each symbol, with its callers above it and its callees below. */
#include "pp/views/text/layout.h"

#define RULE "-------------------------------------------------------------------------------\n"

static struct op_error *write_arcs(struct op_layout *layout, const struct op_symbol_table *table,
				   const struct op_symbol_row *symbol, enum op_row_kind kind)
{
	OP_AUTO_FREE op_symbol_list arcs = { 0 };
	OP_TRY(op_symbol_table_nested(table, symbol, kind, &arcs));
	OP_LOCAL(op_rows) sum = { 0 };
	OP_VEC_EACH(arc, &arcs)
		OP_TRY(op_rows_add_row(&sum, OP_WHOLE_KEY, arc->self, table->profile->columns.count,
				       NULL));
	/* The heaviest stand next to the symbol. */
	for (size_t i = 0; kind == OP_ROW_CALLER && i < arcs.count / 2; i++)
		OP_SWAP(arcs.items[i], arcs.items[arcs.count - 1 - i]);
	const bool global = op_report_has(layout->report, OP_OPTION_GLOBAL_PERCENT);
	op_layout_write_nested(layout, &arcs,
			       global ? table->whole : (struct op_row_ref){ &sum, 0 });
	return NULL;
}

struct op_error *op_view_callgraph(struct op_report *report)
{
	OP_LOCAL(op_symbol_table) table = { 0 };
	OP_TRY(op_symbol_table_build(report, report->profile, false, &table));
	OP_LOCAL(op_layout) layout = { .report = report };
	OP_AUTO_FREE op_symbol_list arcs = { 0 };
	OP_VEC_EACH(symbol, &table.shown) {
		for (int kind = OP_ROW_CALLER; kind <= OP_ROW_CALLEE; kind++) {
			OP_TRY(op_symbol_table_nested(&table, symbol, kind, &arcs));
			op_layout_measure(&layout, &arcs);
		}
	}
	OP_TRY(op_layout_open(&layout, &table.shown));
	op_buffer_printf(&report->text, RULE);
	OP_VEC_EACH(symbol, &table.shown) {
		OP_TRY(write_arcs(&layout, &table, symbol, OP_ROW_CALLER));
		op_layout_write(&layout, symbol, table.whole);
		OP_TRY(write_arcs(&layout, &table, symbol, OP_ROW_CALLEE));
		op_buffer_printf(&report->text, RULE);
	}
	return NULL;
}
