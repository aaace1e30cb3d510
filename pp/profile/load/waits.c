/* Decides whether a profile has waits in it. They are time that no CPU spent, so a report has them
 * only if it asks: with event:WAIT, event:WALL or wait:KIND, or by --by=wait or a view of its own.
 *
 * WALL is no recorded event. It is made here, by moving the waits and the CPU time of each
 * recording with waits to one event, whose periods are all nanoseconds. */
#include "pp/profile/waits.h"

#include <strings.h>

#include "pp/profile/load/steps.h"

static bool asks_for_wall_time(const struct op_profile_spec *spec)
{
	OP_VEC_EACH(name, &spec->values[OP_TAG_EVENT])
		if (!strcasecmp(*name, OP_WALL_EVENT))
			return true;
	return false;
}

bool op_request_allows_event(const struct op_profile_request *request, const struct op_event *event)
{
	const struct op_profile_spec *spec = request->spec;
	if (spec->values[OP_TAG_EVENT].count)
		return op_profile_spec_matches(spec, OP_TAG_EVENT, event->name);
	if (request->only_waits)
		return op_event_is_wait(event);
	if (spec->values[OP_TAG_OF_LABEL(OP_LABEL_WAIT)].count)
		return true; /* only waits have that label */
	return request->waits || !op_event_is_wait(event);
}

static void drop_wait_notes(struct op_strings *notes)
{
	size_t kept = 0;
	OP_VEC_EACH(note, notes) {
		if (op_text_starts_with(*note, OP_WAIT_NOTE_START))
			free(*note);
		else
			notes->items[kept++] = *note;
	}
	notes->count = kept;
}

/* Lost samples and a machine's load are judged against the samples received, which waits would
 * swell. The ledger's own view keeps them. */
void op_load_drop_wait_accounts(struct op_profile *profile,
				const struct op_profile_request *request)
{
	struct op_session *session = op_profile_session(profile);
	const struct op_event waits = op_wait_event(0);
	if (request->whole_ledger || asks_for_wall_time(request->spec) ||
	    op_request_allows_event(request, &waits))
		return;
	OP_TABLE_KEEP(&session->ledger, row,
		      row->key.event == OP_NONE || row->key.item >= OP_LEDGER_WAIT_GAPS ||
			      !op_event_is_wait(&session->events.items[row->key.event]));
	OP_VEC_EACH(recording, &session->recordings)
		drop_wait_notes(&recording->notes);
}

static void scale(struct op_tally *tally, double unit_ns)
{
	if (unit_ns > 0)
		tally->period =
			(uint64_t)OP_MIN((double)tally->period * unit_ns, (double)INT64_MAX);
}

static struct op_error *make_wall_time(struct op_profile *profile)
{
	struct op_session *session = op_profile_session(profile);
	struct op_event wall = op_wait_event(0);
	OP_SET_TEXT(wall.name, OP_WALL_EVENT);
	OP_SET_TEXT(wall.description, "Time that threads ran or waited");
	profile->internal->is_wall_time = true;
	uint32_t wall_id;
	OP_TRY(op_session_add_event(session, &wall, &wall_id));
	OP_AUTO_FREE const struct op_event **clocks = op_profile_clocks(profile);
	OP_AUTO_FREE bool *has_waits = calloc(session->recordings.count + 1, sizeof *has_waits);
	OP_AUTO_FREE double *units_ns = calloc(session->contexts.count + 1, sizeof *units_ns);
	if (!clocks || !has_waits || !units_ns)
		return op_error_no_memory();
	OP_VEC_EACH(row, &session->contexts)
		has_waits[session->spans.items[row->key.span].recording] |=
			op_event_is_wait(&session->events.items[row->key.event]);

	OP_VEC_EACH(row, &session->contexts) {
		const uint32_t recording = session->spans.items[row->key.span].recording;
		const struct op_event *event = &session->events.items[row->key.event];
		if (!has_waits[recording]) {
			OP_TRY(op_profile_warn(profile,
					       "warning: recordings made without --waits are "
					       "left out of " OP_WALL_EVENT "."));
			continue;
		}
		if (!op_event_is_wait(event)) {
			if (!clocks[recording])
				return op_error_suggest(
					op_error_new(
						"%s does not tell CPU time, which " OP_WALL_EVENT
						" needs",
						event->name),
					"use event:WAIT, or record the event TIMER");
			if (strcmp(event->name, clocks[recording]->name) != 0 ||
			    op_labels_are_idle(&session->labels, row->key.labels))
				continue;
			units_ns[op_table_id(&session->contexts, row)] =
				op_event_unit_ns(event, &session->recordings.items[recording]);
			OP_TRY(op_labels_add(
				&session->labels, &row->key.labels,
				(struct op_label){ OP_LABEL_WAIT, 0, OP_WAIT_NAME_RUNNING }));
			if (event->unit == OP_UNIT_CYCLES)
				OP_TRY(op_profile_warn(profile,
						       "Note: CPU time is worked out from cycles, "
						       "at the CPU's full speed."));
		}
		row->key.event = wall_id;
	}
	op_table_reindex(&session->contexts);
	OP_VEC_EACH(count, &session->counts)
		scale(&count->tally, units_ns[count->key.context]);
	OP_VEC_EACH(stack, &session->stacks)
		scale(&stack->tally, units_ns[stack->key.context]);
	OP_VEC_EACH(entry, &session->timeline.entries)
		scale(&entry->tally, units_ns[entry->context]);
	return NULL;
}

struct op_error *op_load_waits(struct op_profile *profile, const struct op_profile_request *request)
{
	const struct op_profile_spec *spec = request->spec;
	const bool wall = asks_for_wall_time(spec);
	if (wall && spec->values[OP_TAG_EVENT].count > 1)
		return op_error_suggest(op_error_new("event:" OP_WALL_EVENT
						     " is made of other events, and cannot be "
						     "shown beside them"),
					"name it alone");
	if (op_profile_has_waits(profile))
		return wall ? make_wall_time(profile) : NULL;

	bool needed = wall || request->only_waits;
	if (spec->values[OP_TAG_EVENT].count == 1)
		needed |= !strcasecmp(spec->values[OP_TAG_EVENT].items[0], OP_EVENT_NAME_WAIT);
	OP_VEC_EACH(event, &op_profile_session(profile)->events) /* an import can have any name */
		needed &= !op_profile_spec_matches(spec, OP_TAG_EVENT, event->name);
	return needed && !request->allow_empty ? op_profile_need_waits(profile) : NULL;
}
