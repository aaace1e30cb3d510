/* --symbols and --details: a row for each symbol, and under it one for each address. */
#include "pp/views/text/layout.h"

static void write_details(struct op_layout *layout, const struct op_symbol_table *table,
			  struct op_table_line line)
{
	const struct op_report *report = layout->report;
	op_layout_begin_nested(layout);
	const struct op_rows *rows = &table->functions.details;
	const struct op_row_ids details = op_symbol_table_details(table, &line.symbol);
	if (!op_report_has(report, OP_OPTION_GLOBAL_PERCENT))
		line.whole = line.symbol.self;
	line.nested = line.nameless = true;
	OP_VEC_EACH(detail, &details) {
		line.symbol.self = (struct op_row_ref){ rows, *detail };
		line.place = op_shown_address_at(report, table->profile,
						 op_symbol_row_image(&line.symbol),
						 rows->rows.items[*detail].key.subject);
		op_layout_write(layout, &line);
	}
}

/* A stripped binary causes no warning, and its samples make one row that is named by its path. If
 * that is the hottest row, say how to get names. */
static struct op_error *note_nameless_top(const struct op_symbol_table *table)
{
	struct op_profile *profile = table->profile;
	const struct op_symbol_row *top = NULL;
	OP_VEC_EACH(symbol, &table->shown)
		if (!top ||
		    op_row_tally(symbol->self, 0).samples > op_row_tally(top->self, 0).samples)
			top = symbol;
	if (!top || op_profile_function(profile, top->function)->key.kind != OP_FUNCTION_UNNAMED)
		return NULL;
	struct op_binary *binary = NULL;
	const uint32_t image = op_symbol_row_image(top);
	OP_TRY(op_profile_binary(profile, image, &binary));
	const char *fix = op_profile_image(profile, image)->kind == OP_IMAGE_UNKNOWN
				  ? NULL
				  : op_binary_fix_for_names(binary);
	return fix ? op_profile_warn(profile, "Note: the hottest code, in %s, has no names; %s.",
				     op_profile_image_name(profile, image, true), fix)
		   : NULL;
}

struct op_error *op_view_symbols(struct op_report *report)
{
	OP_LOCAL(op_symbol_table) table = { 0 };
	OP_TRY(op_symbol_table_build(report, report->profile, false, &table));
	OP_TRY(note_nameless_top(&table));
	OP_LOCAL(op_layout) layout = { .report = report };
	OP_TRY(op_layout_open(&layout, &table.shown));
	OP_VEC_EACH(symbol, &table.shown) {
		const struct op_table_line line = op_layout_line(&layout, *symbol, table.whole);
		op_layout_write(&layout, &line);
		if (op_report_has(report, OP_OPTION_DETAILS))
			write_details(&layout, &table, line);
	}
	return NULL;
}
