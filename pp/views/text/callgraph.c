/* --callgraph: a block for each symbol, with its callers above it and its callees below. */
#include "pp/views/text/layout.h"

static void write_rule(struct op_report *report)
{
	op_buffer_printf(
		&report->text, "%s\n",
		"-------------------------------------------------------------------------------");
}

static struct op_error *write_arcs(struct op_layout *layout, const struct op_symbol_table *table,
				   const struct op_symbol_row *symbol, enum op_arc_side side)
{
	const struct op_profile *profile = table->profile;
	const struct op_arcs arcs = op_symbol_table_arcs(table, symbol, side);
	op_layout_begin_nested(layout);
	OP_LOCAL(op_rows) sum = { 0 };
	OP_VEC_EACH(id, &arcs.ids)
		OP_TRY(op_rows_add_row(&sum, OP_WHOLE_KEY, (struct op_row_ref){ arcs.rows, *id },
				       profile->columns.count, NULL));
	const bool global = op_report_has(layout->report, OP_OPTION_GLOBAL_PERCENT);
	const struct op_row_ref whole = global ? table->whole : (struct op_row_ref){ &sum, 0 };

	/* The heaviest stand next to the symbol. */
	for (size_t i = 0; i < arcs.ids.count; i++) {
		const size_t at = side == OP_CALLERS ? arcs.ids.count - 1 - i : i;
		struct op_table_line line =
			op_layout_line(layout, op_symbol_table_arc(table, arcs, at), whole);
		line.nested = true;
		line.suffix = op_arc_is_self(arcs, at) ? "[self]" : NULL;
		op_layout_write(layout, &line);
	}
	return NULL;
}

static void measure_arcs(struct op_layout *layout, const struct op_symbol_table *table,
			 struct op_arcs arcs)
{
	for (size_t at = 0; at < arcs.ids.count; at++) {
		const struct op_symbol_row other = op_symbol_table_arc(table, arcs, at);
		op_layout_measure(layout, &other);
	}
}

struct op_error *op_view_callgraph(struct op_report *report)
{
	OP_LOCAL(op_symbol_table) table = { 0 };
	OP_TRY(op_symbol_table_build(report, report->profile, false, &table));
	OP_LOCAL(op_layout) layout = { .report = report };
	OP_VEC_EACH(symbol, &table.shown) {
		measure_arcs(&layout, &table, op_symbol_table_arcs(&table, symbol, OP_CALLERS));
		measure_arcs(&layout, &table, op_symbol_table_arcs(&table, symbol, OP_CALLEES));
	}
	OP_TRY(op_layout_open(&layout, &table.shown));
	write_rule(report);
	OP_VEC_EACH(symbol, &table.shown) {
		const struct op_table_line line = op_layout_line(&layout, *symbol, table.whole);
		OP_TRY(write_arcs(&layout, &table, symbol, OP_CALLERS));
		op_layout_write(&layout, &line);
		OP_TRY(write_arcs(&layout, &table, symbol, OP_CALLEES));
		write_rule(report);
	}
	return NULL;
}
