/* --callgraph: a block for each symbol, with its callers above it and its callees below. */
#include "pp/views/text/layout.h"

static void write_rule(struct op_report *report)
{
	op_buffer_printf(
		&report->text, "%s\n",
		"-------------------------------------------------------------------------------");
}

static struct op_error *write_arcs(struct op_layout *layout, const struct op_symbol_table *table,
				   const struct op_rows *arcs, struct op_row_ids ids)
{
	const struct op_profile *profile = table->profile;
	OP_AUTO_FREE struct op_tally *running = calloc(profile->columns.count, sizeof *running);
	if (!running)
		return op_error_no_memory();
	OP_LOCAL(op_rows) sum = { 0 };
	OP_VEC_EACH(id, &ids)
		OP_TRY(op_rows_add_row(&sum, OP_WHOLE_KEY, (struct op_row_ref){ arcs, *id },
				       profile->columns.count, NULL));
	const struct op_row_ref whole = {
		op_report_has(layout->report, OP_OPTION_GLOBAL_PERCENT) ? &table->whole : &sum, 0
	};

	/* The heaviest stand next to the symbol. */
	op_rows_sort_by_weight(arcs, profile->columns.items[0].weight, ids);
	for (size_t i = 0; i < ids.count; i++) {
		const uint32_t id = ids.items[arcs == &table->callers ? ids.count - 1 - i : i];
		const struct op_row_key *key = &arcs->rows.items[id].key;
		struct op_table_line line = op_layout_line(
			layout, op_symbol_table_row(table, (uint32_t)key->subject), whole);
		line.listed.self = (struct op_row_ref){ arcs, id };
		line.running = running;
		line.nested = true;
		line.suffix = key->owner == OP_ARC_SELF ? "[self]" : NULL;
		op_layout_write(layout, &line);
	}
	return NULL;
}

static void measure_arcs(struct op_layout *layout, const struct op_symbol_table *table,
			 const struct op_rows *arcs, struct op_row_ids ids)
{
	OP_VEC_EACH(id, &ids) {
		const struct op_symbol_row other =
			op_symbol_table_row(table, (uint32_t)arcs->rows.items[*id].key.subject);
		op_layout_measure(layout, &other);
	}
}

struct op_error *op_view_callgraph(struct op_report *report)
{
	OP_LOCAL(op_symbol_table) table = { 0 };
	OP_TRY(op_symbol_table_build(report, report->profile, false, &table));
	OP_LOCAL(op_layout) layout = op_layout_for(report);
	OP_VEC_EACH(listed, &table.shown) {
		const uint32_t row = listed->self.row;
		measure_arcs(&layout, &table, &table.callers,
			     op_children_of(&table.callers_of, row));
		measure_arcs(&layout, &table, &table.callees,
			     op_children_of(&table.callees_of, row));
	}
	OP_TRY(op_layout_open(&layout));
	write_rule(report);
	OP_VEC_EACH(listed, &table.shown) {
		const uint32_t row = listed->self.row;
		const struct op_table_line line =
			op_layout_line(&layout, *listed, (struct op_row_ref){ &table.whole, 0 });
		OP_TRY(write_arcs(&layout, &table, &table.callers,
				  op_children_of(&table.callers_of, row)));
		op_layout_write(&layout, &line);
		OP_TRY(write_arcs(&layout, &table, &table.callees,
				  op_children_of(&table.callees_of, row)));
		write_rule(report);
	}
	return NULL;
}
