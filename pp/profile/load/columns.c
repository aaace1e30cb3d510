/* Which samples may be added together. */
#include <inttypes.h>
#include <stdio.h>

#include "pp/profile/load/steps.h"
#include "pp/profile/rows.h"

static bool are_alike(const struct op_event *a, const struct op_event *b, uint32_t merge)
{
	return !strcmp(a->name, b->name) && a->count == b->count &&
	       a->frequency_hz == b->frequency_hz && a->sampling == b->sampling &&
	       a->unit == b->unit && a->kernel == b->kernel && a->user == b->user &&
	       (a->unit_mask == b->unit_mask || (merge & OP_MERGE_UNIT_MASK));
}

/* By event: the first that is alike and has chosen samples, or OP_NONE if it has none itself. */
static void find_leaders(const struct op_profile *profile, uint32_t merge, uint32_t *leaders)
{
	const struct op_session *session = &profile->session;
	memset(leaders, 0xff, session->events.count * sizeof *leaders);
	for (size_t i = 0; i < session->contexts.count; i++)
		if (profile->context_columns[i] != OP_NONE)
			leaders[session->contexts.items[i].key.event] = 0;
	for (uint32_t event = 0; event < session->events.count; event++) {
		if (leaders[event] == OP_NONE)
			continue;
		uint32_t first = 0;
		while (leaders[first] == OP_NONE ||
		       !are_alike(&session->events.items[first], &session->events.items[event],
				  merge))
			first++;
		leaders[event] = first;
	}
}

static struct op_column_key key_of(const struct op_labels *labels, const struct op_context *context,
				   const uint32_t *leaders, uint32_t merge)
{
	return (struct op_column_key){
		.event = leaders[context->event],
		.tgid = merge & OP_MERGE_TGID ? OP_NONE
					      : (uint32_t)op_labels_number(labels, context->labels,
									   OP_LABEL_TGID, OP_NONE),
		.tid = merge & (OP_MERGE_TGID | OP_MERGE_TID)
			       ? OP_NONE
			       : (uint32_t)op_labels_number(labels, context->labels, OP_LABEL_TID,
							    OP_NONE),
		.cpu = merge & OP_MERGE_CPU ? OP_NONE
					    : (uint32_t)op_labels_number(labels, context->labels,
									 OP_LABEL_CPU, OP_NONE),
	};
}

static int compare_columns(const void *left, const void *right)
{
	const struct op_column_key *a = left;
	const struct op_column_key *b = right;
	if (a->event != b->event)
		return OP_ORDER(a->event, b->event);
	if (a->tgid != b->tgid)
		return OP_ORDER(a->tgid, b->tgid);
	return a->tid != b->tid ? OP_ORDER(a->tid, b->tid) : OP_ORDER(a->cpu, b->cpu);
}

/* A thread belongs to one process, so threads and processes are one axis: the finer that tells
 * the columns apart. */
static uint32_t find_axes(const struct op_profile *profile)
{
	uint32_t axes = 0;
	bool has_other_threads = false;
	const struct op_column *first = profile->columns.items;
	OP_VEC_EACH(column, &profile->columns) {
		axes |= column->key.event != first->key.event ? OP_AXIS_EVENT : 0;
		axes |= column->key.tgid != first->key.tgid ? OP_AXIS_TGID : 0;
		axes |= column->key.tid != first->key.tid ? OP_AXIS_TID : 0;
		axes |= column->key.cpu != first->key.cpu ? OP_AXIS_CPU : 0;
		has_other_threads |=
			column->key.tid != OP_NONE && column->key.tid != column->key.tgid;
	}
	if ((axes & OP_AXIS_TGID) && (axes & OP_AXIS_TID))
		axes &= ~(uint32_t)(has_other_threads ? OP_AXIS_TGID : OP_AXIS_TID);
	return axes;
}

static void title_class(struct op_buffer *title, const char *name, uint32_t number)
{
	op_buffer_printf(title, "%s%s:", title->size ? " " : "", name);
	if (number == OP_NONE)
		op_buffer_printf(title, "all");
	else
		op_buffer_printf(title, "%" PRIu32, number);
}

static struct op_error *give_title(const struct op_profile *profile, struct op_column *column)
{
	const struct op_event *event = op_column_event(profile, column);
	OP_LOCAL(op_buffer) title = { 0 };
	if (!profile->axes || (profile->axes & OP_AXIS_EVENT)) {
		op_buffer_printf(&title,
				 "%s%s:", event->sampling == OP_SAMPLING_TIMER_LED ? "~" : "",
				 event->name);
		if (event->frequency_hz)
			op_buffer_printf(&title, "%" PRIu32 "Hz", event->frequency_hz);
		else
			op_buffer_printf(&title, "%" PRIu64, event->count);
	}
	if (profile->axes & OP_AXIS_TGID)
		title_class(&title, "tgid", column->key.tgid);
	if (profile->axes & OP_AXIS_TID)
		title_class(&title, "tid", column->key.tid);
	if (profile->axes & OP_AXIS_CPU)
		title_class(&title, "cpu", column->key.cpu);
	(void)snprintf(column->title, sizeof column->title, "%s", op_buffer_text(&title));
	column->weight = op_event_period_varies(event) && column->total.period;
	return op_buffer_check(&title);
}

static struct op_error *too_many_axes(uint32_t axes)
{
	const bool threads = axes & (OP_AXIS_TGID | OP_AXIS_TID);
	const bool cpus = axes & OP_AXIS_CPU;
	const bool events = axes & OP_AXIS_EVENT;
	struct op_error *err =
		op_error_new("the samples differ by %s%s%s, and columns can show only one of these",
			     events ? "event and by " : "", threads ? "thread" : "",
			     !cpus ? "" : (threads ? " and by CPU" : "CPU"));
	if (!events)
		return op_error_suggest(err, "add --merge=cpu or --merge=tgid, or choose one with "
					     "cpu:N or tid:N");
	return op_error_suggest(err, "add --merge=%s%s%s, or choose one event with event:NAME",
				threads ? "tgid" : "", threads && cpus ? "," : "",
				cpus ? "cpu" : "");
}

static struct op_error *assign_columns(struct op_profile *profile, uint32_t merge)
{
	const struct op_session *session = &profile->session;
	OP_AUTO_FREE uint32_t *leaders = calloc(session->events.count + 1, sizeof *leaders);
	if (!leaders)
		return op_error_no_memory();
	find_leaders(profile, merge, leaders);

	/* The first pass makes the columns; the second numbers them, once they are in order. */
	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; i < session->contexts.count; i++) {
			if (profile->context_columns[i] == OP_NONE)
				continue;
			const struct op_column_key key = key_of(
				&session->labels, &session->contexts.items[i].key, leaders, merge);
			const struct op_column *column = op_table_put(&profile->columns, &key);
			if (!column)
				return op_error_no_memory();
			profile->context_columns[i] = op_table_id(&profile->columns, column);
		}
		op_vec_sort(&profile->columns, compare_columns);
		op_table_reindex(&profile->columns);
	}
	return NULL;
}

void op_columns_add_up(struct op_profile *profile)
{
	OP_VEC_EACH(column, &profile->columns)
		column->total = (struct op_tally){ 0 };
	OP_VEC_EACH(count, &profile->session.counts)
		op_tally_add(
			&profile->columns.items[profile->context_columns[count->key.context]].total,
			count->tally);
}

struct op_error *op_load_columns(struct op_profile *profile,
				 const struct op_profile_request *request)
{
	struct op_session *session = &profile->session;
	uint32_t *columns = malloc((session->contexts.count + 1) * sizeof *columns);
	if (!columns)
		return op_error_no_memory();
	profile->context_columns = memset(columns, 0xff, session->contexts.count * sizeof *columns);
	OP_VEC_EACH(count, &session->counts)
		columns[count->key.context] = 0;
	OP_VEC_EACH(stack, &session->stacks)
		if (stack->key.reach) /* it may have lost its thread where its counts have not */
			columns[stack->key.context] = 0;
	OP_VEC_EACH(branch, &session->branches)
		columns[branch->key.context] = 0;

	OP_TRY(assign_columns(profile, request->merge));
	op_columns_add_up(profile);
	profile->axes = find_axes(profile);
	if (!request->any_axes && (profile->axes & (profile->axes - 1)))
		return too_many_axes(profile->axes);
	OP_VEC_EACH(column, &profile->columns)
		OP_TRY(give_title(profile, column));
	return NULL;
}
