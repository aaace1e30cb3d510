/* --by: a row for each group, with its samples and share of each event, and then its keys. */
#include <inttypes.h>

#include "pp/views/tables/group_table.h"
#include "pp/views/text/layout.h"

enum {
	GAP = 2,         /* between keys, whose values may hold single spaces */
	MOST_PADDED = 48 /* a longer value pushes the rest of its own row aside */
};

static void pad(struct op_buffer *text, size_t start, size_t width)
{
	const size_t used = text->size - start;
	op_buffer_printf(text, "%*s", (int)(GAP + width - OP_MIN(used, width)), "");
}

static void write_titles(struct op_report *report, const struct op_grouping *by,
			 const size_t *widths)
{
	OP_VEC_EACH(column, &report->profile->columns)
		op_buffer_printf(&report->text, "%-8s %-8s ", op_column_unit(column), "%");
	for (size_t at = 0; at < by->count; at++) {
		const size_t start = report->text.size;
		op_buffer_printf(&report->text, "%s", op_group_key_name(by->keys[at]));
		if (at + 1 < by->count)
			pad(&report->text, start, widths[at]);
	}
	op_buffer_u8(&report->text, '\n');
}

static void write_row(struct op_report *report, const struct op_groups *groups, uint32_t group,
		      const size_t *widths)
{
	struct op_buffer *text = &report->text;
	for (uint32_t column = 0; column < report->profile->columns.count; column++) {
		const struct op_tally tally = op_rows_tally(&groups->rows, group, column);
		const double percent =
			op_report_percent(report->profile, tally, OP_ALL_SAMPLES, column);
		op_buffer_printf(text, "%-8" PRIu64 " %-8s ",
				 op_column_amount(&report->profile->columns.items[column], tally),
				 op_format_percent(percent, false).text);
	}
	for (size_t at = 0; at < groups->by.count; at++) {
		const size_t start = text->size;
		op_group_write_value(groups, group, at, text);
		if (at + 1 < groups->by.count)
			pad(text, start, widths[at]);
	}
	op_buffer_u8(text, '\n');
}

struct op_error *op_view_groups(struct op_report *report)
{
	const struct op_grouping *by = &report->options->by;
	OP_LOCAL(op_groups)
	groups = { .by = *by, .long_filenames = op_report_has(report, OP_OPTION_LONG_FILENAMES) };
	OP_TRY(op_symbol_filter_apply(&report->options->filter, report->profile));
	OP_TRY(op_group_table_build(report, &groups));

	size_t widths[OP_GROUP_KEY_COUNT] = { 0 };
	OP_LOCAL(op_buffer) value = { 0 };
	for (size_t at = 0; at + 1 < by->count; at++) {
		widths[at] = strlen(op_group_key_name(by->keys[at]));
		OP_VEC_EACH(group, &groups.order) {
			op_buffer_truncate(&value, 0);
			op_group_write_value(&groups, *group, at, &value);
			widths[at] = OP_MAX(widths[at], OP_MIN(value.size, MOST_PADDED));
		}
	}
	OP_TRY(op_layout_preamble(report));
	if (!op_report_has(report, OP_OPTION_NO_HEADER))
		write_titles(report, by, widths);
	OP_VEC_EACH(group, &groups.order) {
		write_row(report, &groups, *group, widths);
		op_report_write_pending(report);
	}
	return NULL;
}
