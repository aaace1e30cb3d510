#include "pp/profile/waits.h"

#include <inttypes.h>

#include "pp/profile/groups.h"
#include "pp/profile/internal.h"

const char *op_profile_context_text(const struct op_profile *profile, uint32_t context,
				    enum op_label_key key)
{
	struct op_label label;
	return context != OP_NONE &&
			       op_labels_find(profile->labels,
					      profile->contexts.items[context].labels, key, &label)
		       ? label.text
		       : NULL;
}

uint32_t op_profile_context_text_id(const struct op_profile *profile, uint32_t context,
				    enum op_label_key key)
{
	struct op_label label;
	return context != OP_NONE &&
			       op_labels_find(profile->labels,
					      profile->contexts.items[context].labels, key, &label)
		       ? (uint32_t)label.number
		       : OP_NONE;
}

double op_event_unit_ns(const struct op_event *event, const struct op_recording *recording)
{
	if (event->unit == OP_UNIT_NANOSECONDS)
		return 1;
	return event->unit == OP_UNIT_CYCLES && recording->cpu_khz ? 1e6 / recording->cpu_khz : 0;
}

uint64_t op_profile_time_ns(const struct op_profile *profile, uint32_t context,
			    struct op_tally tally)
{
	const struct op_profile_context *of = &profile->contexts.items[context];
	const double ns = (double)tally.period *
			  op_event_unit_ns(of->event, &profile->recordings.items[of->recording]);
	return (uint64_t)OP_MIN(ns, (double)(INT64_MAX / 2));
}

bool op_profile_has_waits(const struct op_profile *profile)
{
	OP_VEC_EACH(event, &op_profile_session(profile)->events)
		if (op_event_is_wait(event))
			return true;
	return false;
}

struct op_error *op_profile_need_waits(const struct op_profile *profile)
{
	if (op_profile_has_waits(profile))
		return NULL;
	return op_error_suggest(op_error_new("no waits were recorded"),
				"record with operf -g --waits, or opcontrol --start --callgraph=32 "
				"--waits");
}

const struct op_event **op_profile_clocks(const struct op_profile *profile)
{
	const struct op_session *session = op_profile_session(profile);
	const struct op_event **clocks = calloc(session->recordings.count + 1, sizeof(void *));
	if (!clocks)
		return NULL;
	OP_VEC_EACH(row, &session->contexts) {
		const uint32_t recording = session->spans.items[row->key.span].recording;
		const struct op_event *event = &session->events.items[row->key.event];
		if (!op_event_is_wait(event) && event->sampling != OP_SAMPLING_EMULATED &&
		    op_event_unit_ns(event, &session->recordings.items[recording]) > 0 &&
		    (!clocks[recording] || event->unit == OP_UNIT_NANOSECONDS))
			clocks[recording] = event;
	}
	return clocks;
}

/* By name, since big and little cores each have an event. */
bool op_profile_tells_cpu_time(const struct op_profile *profile, uint32_t context,
			       const struct op_event *const *clocks)
{
	const struct op_profile_context *of = &profile->contexts.items[context];
	const struct op_event *clock = clocks[of->recording];
	return clock && !strcmp(clock->name, of->event->name) &&
	       !op_profile_is_idle(profile, context);
}

void op_profile_print_party(const struct op_profile *profile, const struct op_party *party,
			    struct op_buffer *out)
{
	const char *command = op_profile_context_text(profile, party->context, OP_LABEL_COMMAND);
	const char *thread = op_profile_context_text(profile, party->context, OP_LABEL_THREAD);
	const char *name = thread ? thread : (command ? command : OP_NAME_UNKNOWN);
	const bool differs = command && strcmp(command, name) != 0;
	op_buffer_printf(out, "%s", *name ? name : OP_NAME_EMPTY);
	if (party->thread.tid != OP_NONE)
		op_buffer_printf(out, " (%s%stid %" PRIu32 ")", differs ? command : "",
				 differs ? ", " : "", party->thread.tid);
	else if (differs)
		op_buffer_printf(out, " (%s)", command);
}

struct op_error *op_profile_frame_functions(struct op_profile *profile, uint32_t leaf, bool inlined,
					    struct op_ids *functions)
{
	OP_LOCAL(op_ids) chain = { 0 };
	functions->count = 0;
	for (uint32_t at = leaf; at != OP_NONE; at = profile->frames.items[at].key.parent) {
		const struct op_frame_key *frame = &profile->frames.items[at].key;
		OP_TRY(op_profile_functions_at(profile, frame->image, frame->offset, inlined,
					       &chain));
		while (chain.count)
			OP_TRY(op_vec_push(functions, chain.items[--chain.count]));
	}
	for (size_t at = 0; at < functions->count / 2; at++)
		OP_SWAP(functions->items[at], functions->items[functions->count - 1 - at]);
	return NULL;
}

struct op_duration_text op_duration_text(uint64_t ns)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = {
		{ "us", 1e3 }, { "ms", 1e6 }, { "s", 1e9 }, { "min", 6e10 }, { "h", 3.6e12 }
	};
	size_t unit = 0;
	while (unit + 1 < OP_COUNT_OF(units) && (double)ns >= 999.5 * units[unit].ns)
		unit++;
	const double value = (double)ns / units[unit].ns;
	struct op_duration_text out;
	OP_SET_TEXT(out.text, "%.*f %s", unit ? (value < 9.995) + (value < 99.95) : 0, value,
		    units[unit].name);
	return out;
}
