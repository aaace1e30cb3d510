/* The lines that open a report. Parsers know those that start "CPU:", "Counted" and "Profiling
 * through", and pass over the rest, unless one starts with a hex digit. */
#include <inttypes.h>

#include "pp/profile/profile.h"

const struct op_recording *op_profile_recording(const struct op_profile *profile)
{
	const struct op_session *session = &profile->session;
	const struct op_recording *last = NULL;
	for (size_t i = 0; i < session->contexts.count; i++) {
		const struct op_span *span =
			&session->spans.items[session->contexts.items[i].key.span];
		const struct op_recording *recording = &session->recordings.items[span->recording];
		if (profile->context_columns[i] != OP_NONE && (!last || recording > last))
			last = recording;
	}
	if (!last && session->recordings.count)
		last = &session->recordings.items[session->recordings.count - 1];
	return last;
}

/* Such an event has columns, but no figures in them for a heading to explain. */
static bool gave_only_branches(const struct op_profile *profile, const struct op_column *column)
{
	OP_VEC_EACH(other, &profile->columns)
		if (other->key.event == column->key.event && other->total.samples)
			return false;
	return profile->session.branches.count;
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
	for (size_t i = 0; i < profile->session.contexts.count; i++) {
		const struct op_event *other =
			&profile->session.events
				 .items[profile->session.contexts.items[i].key.event];
		const uint32_t at = profile->context_columns[i];
		masks_merged |= at != OP_NONE &&
				profile->columns.items[at].key.event == column->key.event &&
				other->unit_mask != event->unit_mask;
	}
	const char *mask = event->unit_mask_description;
	if (masks_merged)
		op_buffer_printf(&line, "several unit masks");
	else
		op_buffer_printf(&line, "a unit mask of 0x%02" PRIx64 " (%s)", event->unit_mask,
				 *mask ? mask : (event->unit_mask ? "unnamed" : "No unit mask"));
	const bool mean = column->weight && column->total.samples;
	op_buffer_printf(&line, " count %" PRIu64,
			 mean ? column->total.period / column->total.samples : event->count);
	OP_TRY(op_buffer_check(&line));
	return op_strings_add(lines, op_buffer_text(&line));
}

static struct op_error *add_class(struct op_strings *lines, const char *words, uint32_t number)
{
	if (number == OP_NONE)
		return op_strings_addf(lines, "%s all", words);
	return op_strings_addf(lines, "%s %" PRIu32, words, number);
}

struct op_error *op_profile_preamble(const struct op_profile *profile, struct op_strings *lines)
{
	OP_TRY(add_cpu(profile, lines));
	OP_VEC_EACH(column, &profile->columns)
		if (op_column_is_first_of_event(profile, column) &&
		    !gave_only_branches(profile, column))
			OP_TRY(add_event(profile, column, lines));
	OP_VEC_EACH(column, &profile->columns) {
		if (profile->axes & OP_AXIS_TGID)
			OP_TRY(add_class(lines, "Processes with a thread group ID of",
					 column->key.tgid));
		if (profile->axes & OP_AXIS_TID)
			OP_TRY(add_class(lines, "Processes with a thread ID of", column->key.tid));
		if (profile->axes & OP_AXIS_CPU)
			OP_TRY(add_class(lines, "Samples on CPU", column->key.cpu));
	}
	return op_profile_notes(profile, lines);
}
