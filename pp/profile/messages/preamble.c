#include "pp/profile/messages/preamble.h"

#include <inttypes.h>

#include "pp/profile/internal.h"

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

static struct op_error *add_event(const struct op_profile *profile, const struct op_column *column,
				  struct op_strings *lines)
{
	const struct op_event *event = op_column_event(profile, column);
	if (event->sampling == OP_SAMPLING_TIMER)
		return op_strings_add(lines, "Profiling through timer interrupt");

	if (column->in_time) /* a figure is a millisecond, so this is its count */
		return op_strings_addf(
			lines,
			"Counted %s events (%s, in ms) with a unit mask of 0x00 (No unit "
			"mask) count 1000000",
			event->name, event->description);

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

struct op_error *op_profile_preamble(const struct op_profile *profile, struct op_strings *lines)
{
	const struct op_recording *recording = op_profile_recording(profile);
	char speed[64] = "";
	if (recording && recording->cpu_khz)
		OP_SET_TEXT(speed, ", speed %g MHz (estimated)", recording->cpu_khz / 1000.0);
	OP_TRY(op_strings_addf(lines, "CPU: %s%s", op_profile_cpu_name(profile), speed));
	OP_VEC_EACH(column, &profile->columns)
		if (op_column_is_first_of_event(profile, column) &&
		    !gave_only_branches(profile, column))
			OP_TRY(add_event(profile, column, lines));
	OP_VEC_EACH(column, &profile->columns)
		for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
			if (profile->axes & OP_LABEL_BIT(key)) {
				OP_LOCAL(op_buffer) line = { 0 };
				op_buffer_printf(&line, "%s ", op_label_types[key].heading);
				op_column_print_label(profile, column, key, &line);
				OP_TRY(op_buffer_check(&line));
				OP_TRY(op_strings_add(lines, op_buffer_text(&line)));
			}
	return op_profile_notes(profile, lines);
}

/* The "Note:" lines say what a reader must know so as not to misread the figures. */
static struct op_error *note(struct op_strings *lines, const char *subject, const char *rest)
{
	return op_add_line_once(lines, "Note: %s%s", subject, rest);
}

/* The recorder's own note is the better one, since it has the reason. */
static bool recorder_noted_estimate(const struct op_profile *profile, const struct op_event *event)
{
	OP_VEC_EACH(recording, &profile->recordings)
		OP_VEC_EACH(text, &recording->notes)
			if (op_text_starts_with(*text, event->name) &&
			    op_text_starts_with(*text + strlen(event->name), " is an estimate"))
				return true;
	return false;
}

static struct op_error *note_event(const struct op_profile *profile, const struct op_event *event,
				   struct op_strings *lines)
{
	if (event->sampling == OP_SAMPLING_TIMER_LED && !recorder_noted_estimate(profile, event))
		OP_TRY(note(lines, event->name,
			    " is an estimate: the counter was read on a timer, and each reading "
			    "charged to the code that was running then."));
	if (event->sampling == OP_SAMPLING_EMULATED)
		OP_TRY(note(lines, event->name, " was found by emulation, not measured."));
	if (event->frequency_hz && event->sampling != OP_SAMPLING_TIMER)
		OP_TRY(note(lines, event->name,
			    " was sampled at a frequency: its count is a mean, and percentages "
			    "weigh each sample by its period."));
	if (event->sampling == OP_SAMPLING_TRACE && op_event_weight(event) == OP_WEIGHT_PERIOD)
		OP_TRY(note(
			lines, event->name,
			" was sampled from trace, where a gap ends a period: its count is a mean, "
			"and percentages weigh each sample by its period."));
	if (event->kernel != event->user)
		return note(lines, event->name,
			    event->user ? " was sampled in user code only."
					: " was sampled in the kernel only.");
	return NULL;
}

static struct op_error *note_builds(const struct op_profile *profile, struct op_strings *lines)
{
	OP_VEC_EACH(image, &profile->images) {
		if (!image->shared)
			continue;
		const char *why = image->recorded->kind == OP_IMAGE_ANON
					  ? "was recorded more than once; #ID tells the times apart"
					  : "ran in more than one build; #ID tells them apart";
		const int length = (int)(strrchr(image->full, '#') - image->full);
		OP_TRY(op_add_line_once(lines, "Note: %.*s %s.", length, image->full, why));
	}
	return NULL;
}

static bool has_fired(const struct op_profile *profile, const char *event)
{
	OP_VEC_EACH(context, &profile->contexts)
		if (!strcmp(context->event->name, event))
			return true;
	return false;
}

struct op_error *op_profile_notes(const struct op_profile *profile, struct op_strings *lines)
{
	if (profile->windowed) {
		OP_LOCAL(op_buffer) covered = { 0 };
		op_profile_describe_time(profile, &covered);
		OP_TRY(op_buffer_check(&covered));
		OP_TRY(op_strings_addf(lines, "Window: %s", op_buffer_text(&covered)));
		OP_TRY(op_profile_note_estimate(profile, lines));
	}
	OP_VEC_EACH(column, &profile->columns)
		if (op_column_is_first_of_event(profile, column))
			OP_TRY(note_event(profile, op_column_event(profile, column), lines));
	/* An event that never fired has no column, so a note says that it was counted. */
	OP_VEC_EACH(event, &op_profile_session(profile)->events)
		if (event->sampling != OP_SAMPLING_EMULATED &&
		    event->sampling != OP_SAMPLING_TRACE && !op_event_is_wait(event) &&
		    !profile->internal->is_wall_time && !has_fired(profile, event->name))
			OP_TRY(note(lines, event->name, " has 0 samples."));
	OP_TRY(note_builds(profile, lines));
	OP_VEC_EACH(recording, &profile->recordings)
		OP_VEC_EACH(text, &recording->notes)
			OP_TRY(note(lines, *text, ""));
	return NULL;
}

struct op_error *op_profile_note_skid(const struct op_profile *profile, struct op_strings *lines)
{
	/* By context, since one column may hold the events of big and of little cores. */
	OP_VEC_EACH(context, &profile->contexts)
		if (context->event->skid == OP_SKID_POSSIBLE && context->column != OP_NONE)
			OP_TRY(op_add_line_once(
				lines,
				"Note: the addresses of %s skid: a sample can lie some "
				"instructions after the one that caused it.",
				context->event->name));
	return NULL;
}
