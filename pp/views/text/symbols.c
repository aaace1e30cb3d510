/* --symbols and --details: a row for each symbol, and under it one for each address. */
#include "pp/views/text/layout.h"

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
	const bool global = op_report_has(report, OP_OPTION_GLOBAL_PERCENT);
	OP_AUTO_FREE op_symbol_list details = { 0 };
	OP_VEC_EACH(symbol, &table.shown) {
		op_layout_write(&layout, symbol, table.whole);
		if (op_report_has(report, OP_OPTION_DETAILS))
			OP_TRY(op_symbol_table_nested(&table, symbol, OP_ROW_DETAIL, &details));
		op_layout_write_nested(&layout, &details, global ? table.whole : symbol->self);
	}
	return NULL;
}
