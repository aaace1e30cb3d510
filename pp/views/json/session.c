#include "pp/views/json/session.h"

#include "pp/profile/ledger.h"

void op_json_strings(struct op_json *json, const char *name, const struct op_strings *strings)
{
	op_json_open(json, name, '[');
	OP_VEC_EACH(text, strings)
		op_json_string(json, NULL, *text);
	op_json_close(json, ']');
}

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

static void write_class(struct op_json *json, const char *name, uint32_t number)
{
	if (number == OP_NONE)
		op_json_string(json, name, NULL);
	else
		op_json_integer(json, name, number);
}

static const char *sampling_name(enum op_sampling sampling)
{
	static const char *const names[] = { [OP_SAMPLING_OVERFLOW] = "overflow",
					     [OP_SAMPLING_TIMER] = "timer",
					     [OP_SAMPLING_TIMER_LED] = "timer-led",
					     [OP_SAMPLING_EMULATED] = "emulated",
					     [OP_SAMPLING_TRACE] = "trace" };
	return (size_t)sampling < OP_COUNT_OF(names) ? names[sampling] : NULL;
}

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
	op_json_string(json, "sampling", sampling_name(event->sampling));
	op_json_boolean(json, "estimate",
			event->sampling == OP_SAMPLING_TIMER_LED ||
				event->sampling == OP_SAMPLING_EMULATED);
	write_class(json, "tgid", column->key.tgid);
	write_class(json, "tid", column->key.tid);
	write_class(json, "cpu", column->key.cpu);
	op_json_integer(json, "samples", column->total.samples);
	op_json_integer(json, "period", column->total.period);
	op_json_close(json, '}');
}

static struct op_error *write_ledger(struct op_json *json, const struct op_session *session)
{
	OP_LOCAL(op_ledger_entries) entries = { 0 };
	OP_TRY(op_ledger_entries(session, &entries));
	uint64_t lost = 0;
	uint64_t filtered = 0;
	op_json_open(json, "ledger", '{');
	OP_VEC_EACH(entry, &entries) {
		if (entry->name)
			op_json_integer(json, entry->name, entry->value);
		lost += op_ledger_is_loss(entry->item) ? entry->value : 0;
		filtered += op_ledger_is_filter(entry->item) ? entry->value : 0;
	}
	op_json_integer(json, "filtered", filtered);
	op_json_integer(json, "lost", lost);
	op_json_close(json, '}');
	return NULL;
}

struct op_error *op_json_session(struct op_json *json, const struct op_profile *profile)
{
	OP_LOCAL(op_strings) notes = { 0 };
	OP_TRY(op_profile_notes(profile, &notes));
	op_json_strings(json, "sessions", &profile->session_paths);
	op_json_open(json, "recordings", '[');
	OP_VEC_EACH(recording, &profile->session.recordings)
		write_recording(json, recording);
	op_json_close(json, ']');
	op_json_real(json, "seconds", op_ledger_seconds(&profile->session));
	op_json_strings(json, "notes", &notes);
	op_json_open(json, "columns", '[');
	OP_VEC_EACH(column, &profile->columns)
		write_column(json, profile, column);
	op_json_close(json, ']');
	return write_ledger(json, &profile->session);
}
