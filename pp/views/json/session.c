#include "pp/views/json/session.h"

#include "pp/profile/messages/preamble.h"
#include "pp/views/json/time.h"

static void write_recording(struct op_json *json, const struct op_recording *recording)
{
	char uuid[2 * sizeof recording->uuid + 1];
	op_text_hex(recording->uuid.bytes, sizeof recording->uuid, uuid);
	op_json_open(json, NULL, '{');
	op_json_string(json, "id", uuid);
	op_json_string(json, "recorder", recording->recorder);
	op_json_string(json, "hostname", recording->hostname);
	op_json_string(json, "kernel", recording->kernel_release);
	op_json_string(json, "architecture", recording->architecture);
	op_json_string(json, "cpu_type", recording->cpu_type);
	op_json_string(json, "cpu_name", recording->cpu_name);
	op_json_integer(json, "cpu_khz", recording->cpu_khz);
	op_json_integer(json, "cpu_count", recording->cpu_count);
	op_json_close(json, '}');
}

/* Each key that can make columns is a member, which is null in a column that lacks it. */
static void write_labels(struct op_json *json, const struct op_profile *profile, uint32_t set)
{
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++) {
		struct op_label label = { 0 };
		if (!op_label_types[key].separate)
			continue;
		if (op_labels_find(profile->labels, set, key, &label) && !label.text)
			op_json_integer(json, op_label_types[key].name, label.number);
		else
			op_json_string(json, op_label_types[key].name, label.text);
	}
}

static const char *const samplings[] = {
	[OP_SAMPLING_OVERFLOW] = "overflow",   [OP_SAMPLING_TIMER] = "timer",
	[OP_SAMPLING_TIMER_LED] = "timer-led", [OP_SAMPLING_EMULATED] = "emulated",
	[OP_SAMPLING_TRACE] = "trace",         [OP_SAMPLING_WAITS] = "waits"
};

static void write_column(struct op_json *json, const struct op_profile *profile,
			 const struct op_column *column)
{
	const struct op_event *event = op_column_event(profile, column);
	op_json_open(json, NULL, '{');
	op_json_string(json, "title", column->title);
	op_json_string(json, "event", event->name);
	op_json_integer(json, "count", event->count);
	op_json_integer(json, "frequency_hz", event->frequency_hz);
	op_json_integer(json, "unit_mask", event->unit_mask);
	op_json_boolean(json, "kernel", event->kernel);
	op_json_boolean(json, "user", event->user);
	op_json_string(json, "sampling",
		       event->sampling < OP_COUNT_OF(samplings) ? samplings[event->sampling]
								: NULL);
	op_json_boolean(json, "estimate",
			event->sampling == OP_SAMPLING_TIMER_LED ||
				event->sampling == OP_SAMPLING_EMULATED ||
				profile->estimate.thinned || profile->estimate.cut);
	write_labels(json, profile, column->key.labels);
	op_json_integer(json, "samples", column->total.samples);
	op_json_integer(json, "period", column->total.period);
	op_json_close(json, '}');
}

static void write_ledger(struct op_json *json, const struct op_profile *profile)
{
	uint64_t lost = 0;
	uint64_t filtered = 0;
	op_json_open(json, "ledger", '{');
	OP_VEC_EACH(entry, &profile->ledger) {
		if (entry->name)
			op_json_integer(json, entry->name, entry->value);
		lost += op_ledger_is_loss(entry->item) ? entry->value : 0;
		filtered += op_ledger_is_filter(entry->item) ? entry->value : 0;
	}
	op_json_integer(json, "filtered", filtered);
	op_json_integer(json, "lost", lost);
	op_json_close(json, '}');
}

struct op_error *op_json_session(struct op_json *json, const struct op_profile *profile)
{
	OP_LOCAL(op_strings) notes = { 0 };
	OP_TRY(op_profile_notes(profile, &notes));
	op_json_strings(json, "sessions", &profile->session_paths);
	op_json_open(json, "recordings", '[');
	OP_VEC_EACH(recording, &profile->recordings)
		write_recording(json, recording);
	op_json_close(json, ']');
	op_json_real(json, "seconds", op_profile_seconds(profile));
	op_json_window(json, profile);
	op_json_strings(json, "notes", &notes);
	op_json_open(json, "columns", '[');
	OP_VEC_EACH(column, &profile->columns)
		write_column(json, profile, column);
	op_json_close(json, ']');
	write_ledger(json, profile);
	return NULL;
}
