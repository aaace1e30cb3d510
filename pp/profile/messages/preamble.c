#include "pp/profile/messages/preamble.h"

#include <inttypes.h>

/* An event that gave branches but no samples has empty columns, and needs no heading. */
static bool gave_only_branches(const struct op_profile *profile, const struct op_column *column)
{
	OP_VEC_EACH(other, &profile->columns)
		if (other->key.event == column->key.event && other->total.samples)
			return false;
	return profile->branches.count;
}

const char *op_profile_cpu_name(const struct op_profile *profile)
{
	bool timer = false;
	bool counter = false;
	OP_VEC_EACH(column, &profile->columns) {
		if (op_column_event(profile, column)->sampling == OP_SAMPLING_TIMER)
			timer = true;
		else if (!gave_only_branches(profile, column))
			counter = true;
	}
	const struct op_recording *recording = op_profile_recording(profile);
	if (timer && !counter)
		return "CPU with timer interrupt";
	return recording && recording->cpu_name ? recording->cpu_name : "unknown CPU";
}

static struct op_error *add_cpu(const struct op_profile *profile, struct op_strings *lines)
{
	const struct op_recording *recording = op_profile_recording(profile);
	if (!recording || !recording->cpu_khz)
		return op_strings_addf(lines, "CPU: %s", op_profile_cpu_name(profile));
	return op_strings_addf(lines, "CPU: %s, speed %g MHz (estimated)",
			       op_profile_cpu_name(profile), recording->cpu_khz / 1000.0);
}

static struct op_error *add_event(const struct op_profile *profile, const struct op_column *column,
				  struct op_strings *lines)
{
	const struct op_event *event = op_column_event(profile, column);
	if (event->sampling == OP_SAMPLING_TIMER)
		return op_strings_add(lines, "Profiling through timer interrupt");

	OP_LOCAL(op_buffer) line = { 0 };
	op_buffer_printf(&line, "Counted %s events (%s) with ", event->name,
			 *event->description ? event->description : event->name);
	bool masks_merged = false;
	OP_VEC_EACH(context, &profile->contexts)
		masks_merged |=
			context->column != OP_NONE &&
			profile->columns.items[context->column].key.event == column->key.event &&
			context->event->unit_mask != event->unit_mask;
	const char *mask = event->unit_mask_description;
	if (masks_merged)
		op_buffer_printf(&line, "several unit masks");
	else
		op_buffer_printf(&line, "a unit mask of 0x%02" PRIx64 " (%s)", event->unit_mask,
				 *mask ? mask : (event->unit_mask ? "unnamed" : "No unit mask"));
	const bool mean = column->weight == OP_WEIGHT_PERIOD && column->total.samples;
	op_buffer_printf(&line, " count %" PRIu64,
			 mean ? column->total.period / column->total.samples : event->count);
	OP_TRY(op_buffer_check(&line));
	return op_strings_add(lines, op_buffer_text(&line));
}

static struct op_error *add_label(const struct op_profile *profile, const struct op_column *column,
				  uint32_t key, struct op_strings *lines)
{
	OP_LOCAL(op_buffer) value = { 0 };
	op_column_print_label(profile, column, key, &value);
	OP_TRY(op_buffer_check(&value));
	return op_strings_addf(lines, "%s %s", op_label_types[key].heading, op_buffer_text(&value));
}

struct op_error *op_profile_preamble(const struct op_profile *profile, struct op_strings *lines)
{
	OP_TRY(add_cpu(profile, lines));
	OP_VEC_EACH(column, &profile->columns)
		if (op_column_is_first_of_event(profile, column) &&
		    !gave_only_branches(profile, column))
			OP_TRY(add_event(profile, column, lines));
	OP_VEC_EACH(column, &profile->columns)
		for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
			if (profile->axes & OP_LABEL_BIT(key))
				OP_TRY(add_label(profile, column, key, lines));
	return op_profile_notes(profile, lines);
}
