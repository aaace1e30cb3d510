/* --timeline: a row for each span, with the function that stands out in it. The hottest one would
 * be the idle loop or the usual load in nearly every row, and hide a stall. */
#include <inttypes.h>

#include "libop/base/escape.h"
#include "pp/views/text/layout.h"

#define ROW_FORMAT "%-20s %-20s %-8s %-8s %-12s "

enum {
	IMAGE_COLUMNS = 25
};

struct timeline {
	struct op_rows spans;     /* subject: a span */
	struct op_rows functions; /* subject: a function, over all spans */
	struct op_rows parts;     /* subject: a function; parent: a span */
	struct op_children parts_of;
};

static void timeline_release(struct timeline *timeline)
{
	op_rows_release(&timeline->spans);
	op_rows_release(&timeline->functions);
	op_rows_release(&timeline->parts);
	op_children_release(&timeline->parts_of);
}

static struct op_row_key top_key(uint64_t subject)
{
	return (struct op_row_key){ subject, OP_NONE, OP_NONE };
}

static struct op_tally top_tally(const struct op_rows *rows, uint64_t subject, uint32_t column)
{
	return op_rows_tally(rows, op_rows_find(rows, top_key(subject)), column);
}

static struct op_error *add_up(struct op_profile *profile, struct timeline *timeline)
{
	OP_VEC_EACH(count, &profile->counts) {
		const uint32_t span = profile->contexts.items[count->key.context].span;
		const uint32_t column = op_profile_column_of(profile, count->key.context);
		uint32_t function = 0;
		OP_TRY(op_profile_function_at(profile, count->key.image, count->key.offset,
					      &function));
		OP_TRY(op_rows_add(&timeline->spans, top_key(span), column, count->tally, NULL));
		OP_TRY(op_rows_add(&timeline->functions, top_key(function), column, count->tally,
				   NULL));
		OP_TRY(op_rows_add(&timeline->parts, (struct op_row_key){ function, OP_NONE, span },
				   column, count->tally, NULL));
	}
	return op_children_build(&timeline->parts, profile->spans.count, &timeline->parts_of);
}

static struct op_tally without(struct op_tally whole, struct op_tally part)
{
	return (struct op_tally){ .samples = whole.samples - part.samples,
				  .period = whole.period - part.period };
}

struct standout {
	uint32_t function; /* OP_NONE in a span without samples */
	double here, elsewhere;
};

/* The function whose share of the span most exceeds its share of all other spans. */
static struct standout find_standout(const struct op_profile *profile,
				     const struct timeline *timeline, uint32_t span, uint32_t at)
{
	const struct op_column *column = &profile->columns.items[at];
	const struct op_tally whole = top_tally(&timeline->spans, span, at);
	const struct op_row_ids parts = op_children_of(&timeline->parts_of, span);
	op_rows_sort_by_weight(&timeline->parts, column->weight, parts); /* settles ties */

	struct standout best = { .function = OP_NONE };
	OP_VEC_EACH(row, &parts) {
		const uint32_t function = (uint32_t)timeline->parts.rows.items[*row].key.subject;
		const struct op_tally part = op_rows_tally(&timeline->parts, *row, at);
		const struct op_tally rest =
			without(top_tally(&timeline->functions, function, at), part);
		const struct standout next = {
			.function = function,
			.here = op_column_percent(column, part, whole),
			.elsewhere = op_column_percent(column, rest, without(column->total, whole)),
		};
		if (part.samples && (best.function == OP_NONE ||
				     next.here - next.elsewhere > best.here - best.elsewhere))
			best = next;
	}
	return best;
}

static void write_row(struct op_report *report, const struct timeline *timeline,
		      const struct op_span_bounds *bounds, uint32_t span, uint32_t column)
{
	struct op_profile *profile = report->profile;
	struct op_buffer *text = &report->text;
	const struct standout best = find_standout(profile, timeline, span, column);
	if (best.function == OP_NONE) {
		op_buffer_printf(text, "%-20s %-20s 0\n", bounds->since, bounds->until);
		return;
	}
	char samples[24];
	(void)snprintf(samples, sizeof samples, "%" PRIu64,
		       op_column_amount(&profile->columns.items[column],
					top_tally(&timeline->spans, span, column)));
	op_buffer_printf(text, ROW_FORMAT, bounds->since, bounds->until, samples,
			 op_format_percent(best.here, false).text,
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
	OP_LOCAL(timeline) timeline = { 0 };
	OP_TRY(add_up(profile, &timeline));
	OP_AUTO_FREE struct op_span_bounds *bounds = NULL;
	OP_TRY(op_profile_span_bounds(profile, &bounds));

	OP_TRY(op_layout_preamble(report));
	for (uint32_t column = 0; column < profile->columns.count; column++) {
		if (profile->columns.count > 1) {
			op_escape_text(&report->text, profile->columns.items[column].title);
			op_buffer_u8(&report->text, '\n');
		}
		if (!options->has[OP_OPTION_NO_HEADER])
			op_buffer_printf(&report->text, ROW_FORMAT "%-*s%s\n", "since", "until",
					 op_column_unit(&profile->columns.items[column]), "%",
					 "% elsewhere", IMAGE_COLUMNS, "image name", "symbol name");
		for (uint32_t span = 0; span < profile->spans.count; span++) {
			write_row(report, &timeline, &bounds[span], span, column);
			op_report_write_pending(report);
		}
	}
	return NULL;
}
