#include "pp/views/json/time.h"

static int64_t start_of(const struct op_profile *profile, uint32_t span)
{
	return op_profile_elapsed_ns(profile, span, profile->spans.items[span].start_boot_ns);
}

static int64_t end_of(const struct op_profile *profile, uint32_t span)
{
	return op_profile_elapsed_ns(profile, span, profile->spans.items[span].end_boot_ns);
}

void op_json_window(struct op_json *json, const struct op_profile *profile)
{
	if (!profile->windowed || !profile->spans.count)
		return;
	uint32_t first = 0;
	uint32_t last = 0;
	for (uint32_t span = 1; span < profile->spans.count; span++) {
		first = start_of(profile, span) < start_of(profile, first) ? span : first;
		last = end_of(profile, span) > end_of(profile, last) ? span : last;
	}
	const struct op_span *spans = profile->spans.items;
	const struct op_accuracy *estimate = &profile->estimate;
	op_json_open(json, "window", '{');
	op_json_string(json, "since",
		       op_profile_time_text(profile, first, spans[first].start_boot_ns).text);
	op_json_string(json, "until",
		       op_profile_time_text(profile, last, spans[last].end_boot_ns).text);
	op_json_boolean(json, "estimate", estimate->thinned || estimate->cut);
	op_json_real(json, "margin_percent", estimate->margin_percent);
	op_json_integer(json, "thinned_samples", estimate->thinned);
	op_json_integer(json, "kept_samples", (uint64_t)(estimate->kept + 0.5));
	op_json_integer(json, "only_names_samples", estimate->only_names);
	op_json_integer(json, "cut_samples", estimate->cut);
	op_json_close(json, '}');
}

static void write_standout(struct op_json *json, struct op_profile *profile, struct op_standout row)
{
	const bool any = row.function != OP_NONE;
	const uint32_t image = any ? op_profile_function(profile, row.function)->key.image : 0;
	op_json_open(json, NULL, '{');
	op_json_integer(json, "samples", row.total.samples);
	op_json_integer(json, "period", row.total.period);
	op_json_string(json, "image", any ? op_profile_image_name(profile, image, true) : NULL);
	op_json_string(json, "symbol",
		       any ? op_profile_function_name(profile, row.function) : NULL);
	op_json_real(json, "percent", row.here);
	op_json_real(json, "percent_elsewhere", row.elsewhere);
	op_json_close(json, '}');
}

static void write_slice(struct op_json *json, struct op_profile *profile,
			const struct op_timeline_table *table, uint32_t id)
{
	const struct op_slice *slice = &table->slices.all.items[id];
	struct op_time_text since, until;
	op_slice_text(profile, slice, &since, &until);
	op_json_open(json, NULL, '{');
	op_json_string(json, "since", since.text);
	op_json_string(json, "until", until.text);
	op_json_real(json, "seconds", ((double)slice->end_ns - (double)slice->start_ns) / 1e9);
	op_json_real(json, "margin_percent", slice->margin_percent);
	op_json_open(json, "columns", '[');
	for (uint32_t column = 0; column < profile->columns.count; column++)
		write_standout(json, profile, op_timeline_table_row(profile, table, id, column));
	op_json_close(json, ']');
	op_json_close(json, '}');
}

void op_json_timeline(struct op_json *json, struct op_profile *profile,
		      const struct op_timeline_table *table)
{
	op_json_open(json, "timeline", '[');
	for (uint32_t id = 0; id < table->slices.all.count; id++)
		write_slice(json, profile, table, id);
	op_json_close(json, ']');

	op_json_open(json, "marks", '[');
	OP_VEC_EACH(mark, &profile->timeline.marks) {
		op_json_open(json, NULL, '{');
		op_json_string(json, "time",
			       op_profile_time_text(profile, mark->span, mark->time_ns).text);
		op_json_string(json, "text", mark->text);
		op_json_close(json, '}');
	}
	op_json_close(json, ']');
}
