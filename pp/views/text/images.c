/* The image summary: a row for each application, and under it the images that it ran. */
#include <inttypes.h>

#include "libop/base/escape.h"
#include "pp/views/tables/image_table.h"
#include "pp/views/text/layout.h"

enum {
	TITLE_WIDTH = 17
};

static void write_title(struct op_buffer *text, const char *title)
{
	OP_LOCAL(op_buffer) escaped = { 0 };
	op_escape_text(&escaped, title);
	text->failed |= escaped.failed;
	if (escaped.size <= TITLE_WIDTH) {
		op_buffer_printf(text, "%*s|", TITLE_WIDTH, op_buffer_text(&escaped));
		return;
	}
	int kept = TITLE_WIDTH - 3;
	while ((escaped.bytes[kept] & 0xc0) == 0x80) /* not in the middle of a character */
		kept--;
	op_buffer_printf(text, "%*.*s...|", TITLE_WIDTH - 3, kept, op_buffer_text(&escaped));
}

static void write_titles(struct op_report *report, const char *indent)
{
	const struct op_profile *profile = report->profile;
	struct op_buffer *text = &report->text;
	if (op_report_has(report, OP_OPTION_NO_HEADER))
		return;
	op_buffer_printf(text, "%s", indent);
	OP_VEC_EACH(column, &profile->columns)
		write_title(text, column->title);
	op_buffer_printf(text, "\n%s", indent);
	OP_VEC_EACH(column, &profile->columns)
		op_buffer_printf(text, "%9s|      %%|", op_column_unit(column));
	op_buffer_printf(text, "\n%s", indent);
	OP_VEC_EACH(column, &profile->columns)
		op_buffer_printf(text, "------------------");
	op_buffer_u8(text, '\n');
}

static void write_row(struct op_report *report, const struct op_image_table *table, uint32_t id,
		      struct op_row_ref whole, const char *indent)
{
	const struct op_profile *profile = report->profile;
	const struct op_row_ref row = { &table->rows, id };
	op_buffer_printf(&report->text, "%s", indent);
	for (uint32_t column = 0; column < profile->columns.count; column++) {
		const struct op_tally tally = op_row_tally(row, column);
		const double percent = op_report_percent(profile, tally, whole, column);
		op_buffer_printf(&report->text, "%9" PRIu64 " %s ",
				 op_column_amount(&profile->columns.items[column], tally),
				 op_format_percent(percent, false).text);
	}
	op_escape_text(&report->text,
		       op_report_image_name(report, profile, op_image_table_image(table, id)));
	op_buffer_u8(&report->text, '\n');
	op_report_write_pending(report);
}

static bool has_dependents(const struct op_image_table *table, uint32_t application)
{
	const struct op_row_ids images = op_children_of(&table->children, application);
	return images.count > 1 || op_image_table_image(table, images.items[0]) !=
					   op_image_table_image(table, application);
}

struct op_error *op_view_images(struct op_report *report)
{
	OP_LOCAL(op_image_table) table = { 0 };
	OP_TRY(op_image_table_build(report, &table));
	OP_TRY(op_layout_preamble(report));
	write_titles(report, "");

	const struct op_row_ids applications = op_image_table_shown(&table, OP_NONE);
	OP_VEC_EACH(application, &applications) {
		write_row(report, &table, *application, OP_ALL_SAMPLES, "");
		if (!has_dependents(&table, *application))
			continue;
		const struct op_row_ids images = op_image_table_shown(&table, *application);
		const struct op_row_ref parent = { &table.rows, *application };
		if (images.count)
			write_titles(report, "\t");
		OP_VEC_EACH(image, &images)
			write_row(report, &table, *image,
				  op_report_has(report, OP_OPTION_GLOBAL_PERCENT) ? OP_ALL_SAMPLES
										  : parent,
				  "\t");
	}
	return NULL;
}
