/* --symbols and --details: a row for each symbol, and under it one for each address. */
#include "pp/report/layout.h"

static struct op_error *write_details(struct op_layout *layout, const struct op_symbol_table *table,
				      struct op_line line)
{
	const struct op_report *report = layout->report;
	OP_AUTO_FREE struct op_tally *running =
		calloc(table->profile->columns.count, sizeof *running);
	if (!running)
		return op_error_no_memory();
	const struct op_row_ids details = op_children_of(&table->details_of, line.listed.self.row);
	op_rows_sort_by_subject(&table->details, details);
	if (!report->options->global_percent)
		line.whole = line.listed.self;
	line.running = running;
	line.nested = line.nameless = true;
	OP_VEC_EACH(detail, &details) {
		line.listed.self = (struct op_row_ref){ &table->details, *detail };
		line.place =
			op_place_of_offset(report, table->profile, op_listed_image(&line.listed),
					   table->details.rows.items[*detail].key.subject);
		op_layout_write(layout, &line);
	}
	return NULL;
}

struct op_error *op_view_symbols(struct op_report *report)
{
	OP_LOCAL(op_symbol_table) table = { 0 };
	OP_TRY(op_symbol_table_build(report, report->profile, false, &table));
	OP_LOCAL(op_layout) layout = op_layout_for(report);
	OP_VEC_EACH(listed, &table.shown)
		op_layout_survey(&layout, listed);
	OP_TRY(op_layout_open(&layout));
	OP_VEC_EACH(listed, &table.shown) {
		const struct op_line line =
			op_layout_line(&layout, *listed, (struct op_row_ref){ &table.whole, 0 });
		op_layout_write(&layout, &line);
		if (report->options->details)
			OP_TRY(write_details(&layout, &table, line));
	}
	return NULL;
}
