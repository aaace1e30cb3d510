/* --timeline: a row for each slice of time, with the function that stands out in it. */
#include <inttypes.h>

#include "libop/base/escape.h"
#include "pp/views/tables/timeline_table.h"
#include "pp/views/text/layout.h"

#define TIMES_FORMAT "%-*s %-*s "
#define FIGURES_FORMAT "%-8s %-8s %-12s "

enum {
	IMAGE_COLUMNS = 25,
	WHOLE_SECONDS_COLUMNS = 20,
};

static int time_columns(const struct op_profile *profile, const struct op_slices *slices)
{
	size_t most = profile->timeline.intervals.count ? strlen("since") : WHOLE_SECONDS_COLUMNS;
	OP_VEC_EACH(slice, &slices->all) {
		struct op_time_text since, until;
		op_slice_text(profile, slice, &since, &until);
		most = OP_MAX(most, OP_MAX(strlen(since.text), strlen(until.text)) + 1);
	}
	return (int)most;
}

static void write_row(struct op_report *report, const struct op_timeline_table *table, int width,
		      uint32_t slice, uint32_t column)
{
	struct op_profile *profile = report->profile;
	struct op_buffer *text = &report->text;
	const struct op_standout best = op_timeline_table_row(profile, table, slice, column);
	struct op_time_text since, until;
	op_slice_text(profile, &table->slices.all.items[slice], &since, &until);
	op_buffer_printf(text, TIMES_FORMAT, width, since.text, width, until.text);
	if (best.function == OP_NONE) {
		op_buffer_printf(text, "0\n");
		return;
	}
	char samples[24];
	OP_SET_TEXT(samples, "%" PRIu64,
		    op_column_amount(&profile->columns.items[column], best.total));
	op_buffer_printf(text, FIGURES_FORMAT, samples, op_format_percent(best.here, false).text,
			 op_format_percent(best.elsewhere, false).text);
	const size_t start = text->size;
	const uint32_t image = op_profile_function(profile, best.function)->key.image;
	op_escape_text(text, op_report_image_name(report, profile, image));
	op_buffer_printf(text, "%*s",
			 (int)(IMAGE_COLUMNS - OP_MIN(text->size - start, IMAGE_COLUMNS - 1)), "");
	op_escape_text(text, op_profile_function_name(profile, best.function));
	op_buffer_u8(text, '\n');
}

struct op_error *op_view_timeline(struct op_report *report)
{
	struct op_profile *profile = report->profile;
	const struct op_report_options *options = report->options;
	OP_TRY(op_symbol_filter_apply(&options->filter, profile));
	OP_LOCAL(op_timeline_table) table = { 0 };
	OP_TRY(op_timeline_table_build(profile, &table));
	const int width = time_columns(profile, &table.slices);

	OP_TRY(op_layout_preamble(report));
	for (uint32_t column = 0; column < profile->columns.count; column++) {
		if (profile->columns.count > 1) {
			op_escape_text(&report->text, profile->columns.items[column].title);
			op_buffer_u8(&report->text, '\n');
		}
		if (!options->has[OP_OPTION_NO_HEADER])
			op_buffer_printf(&report->text, TIMES_FORMAT FIGURES_FORMAT "%-*s%s\n",
					 width, "since", width, "until",
					 op_column_unit(&profile->columns.items[column]), "%",
					 "% elsewhere", IMAGE_COLUMNS, "image name", "symbol name");
		for (uint32_t slice = 0; slice < table.slices.all.count; slice++) {
			write_row(report, &table, width, slice, column);
			op_report_write_pending(report);
		}
	}
	return NULL;
}
