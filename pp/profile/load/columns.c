/* Sorts the chosen contexts into columns. A column is an event and a value for each label that the
 * recording separated, less the labels that --merge adds together. */
#include <inttypes.h>

#include "pp/profile/load/steps.h"

static bool are_alike(const struct op_event *a, const struct op_event *b, uint32_t merge)
{
	return !strcmp(a->name, b->name) && (a->count == b->count || op_event_is_wait(a)) &&
	       a->frequency_hz == b->frequency_hz && a->sampling == b->sampling &&
	       a->unit == b->unit && a->kernel == b->kernel && a->user == b->user &&
	       (a->unit_mask == b->unit_mask || (merge & OP_MERGE_UNIT_MASK));
}

/* By event: the first that is alike and has chosen samples, or OP_NONE if it has none itself. */
static void find_leaders(const struct op_profile *profile, uint32_t merge, uint32_t *leaders)
{
	const struct op_session *session = op_profile_session(profile);
	const struct op_event *events = session->events.items;
	memset(leaders, 0xff, session->events.count * sizeof *leaders);
	OP_VEC_EACH(context, &profile->contexts)
		if (context->column != OP_NONE)
			leaders[context->event - events] = 0;
	for (uint32_t event = 0; event < session->events.count; event++) {
		if (leaders[event] == OP_NONE)
			continue;
		uint32_t first = 0;
		while (leaders[first] == OP_NONE ||
		       !are_alike(&events[first], &events[event], merge))
			first++;
		leaders[event] = first;
	}
}

/* Gives each chosen context the present position of its column, which is added if it is new. */
static struct op_error *assign_columns(struct op_profile *profile, const uint32_t *leaders,
				       uint32_t merge)
{
	struct op_session *session = op_profile_session(profile);
	const uint32_t kept = op_label_keys_separated_by(UINT32_MAX) & ~merge;
	OP_VEC_EACH(context, &profile->contexts) {
		if (context->column == OP_NONE)
			continue;
		struct op_column_key key = {
			.event = leaders[context->event - session->events.items],
			.labels = context->labels
		};
		OP_TRY(op_labels_copy(&session->labels, &session->labels, kept, &key.labels));
		const struct op_column *column = op_table_put(&profile->columns, &key);
		if (!column)
			return op_error_no_memory();
		context->column = op_table_id(&profile->columns, column);
	}
	return NULL;
}

static int compare_columns(const void *left, const void *right, void *profile)
{
	const struct op_column *a = left;
	const struct op_column *b = right;
	return a->key.event != b->key.event ? OP_ORDER(a->key.event, b->key.event)
					    : op_columns_compare_labels(profile, a, profile, b);
}

static bool differ_by(const struct op_profile *profile, const struct op_column *a,
		      const struct op_column *b, uint32_t key)
{
	struct op_label left = { 0 }, right = { 0 };
	/* Texts are interned, so equal ones have one address. */
	return op_labels_find(profile->labels, a->key.labels, key, &left) !=
		       op_labels_find(profile->labels, b->key.labels, key, &right) ||
	       left.number != right.number || left.text != right.text;
}

static uint32_t find_axes(const struct op_profile *profile)
{
	uint32_t axes = 0;
	bool has_other_threads = false;
	const struct op_column *first = profile->columns.items;
	OP_VEC_EACH(column, &profile->columns) {
		axes |= column->key.event != first->key.event ? OP_AXIS_EVENT : 0;
		for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
			axes |= differ_by(profile, column, first, key) ? OP_LABEL_BIT(key) : 0;
		const uint32_t tid = op_profile_label(profile, column->key.labels, OP_LABEL_TID);
		has_other_threads |=
			tid != OP_NONE &&
			tid != op_profile_label(profile, column->key.labels, OP_LABEL_TGID);
	}
	/* A thread belongs to one process, so the two are one axis: threads, unless each column is
	 * the main thread of its process. */
	if ((axes & OP_LABEL_BIT(OP_LABEL_TGID)) && (axes & OP_LABEL_BIT(OP_LABEL_TID)))
		axes &= ~OP_LABEL_BIT(has_other_threads ? OP_LABEL_TGID : OP_LABEL_TID);
	return axes;
}

static struct op_error *give_title(const struct op_profile *profile, struct op_column *column)
{
	const struct op_event *event = op_column_event(profile, column);
	OP_LOCAL(op_buffer) title = { 0 };
	const bool by_event = !profile->axes || (profile->axes & OP_AXIS_EVENT);
	if (by_event && column->in_time) {
		op_buffer_printf(&title, "%s", event->name);
	} else if (by_event) {
		op_buffer_printf(&title,
				 "%s%s:", event->sampling == OP_SAMPLING_TIMER_LED ? "~" : "",
				 event->name);
		if (event->frequency_hz)
			op_buffer_printf(&title, "%" PRIu32 "Hz", event->frequency_hz);
		else
			op_buffer_printf(&title, "%" PRIu64, event->count);
	}
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
		if (profile->axes & OP_LABEL_BIT(key)) {
			op_buffer_printf(&title, "%s%s:", title.size ? " " : "",
					 op_label_types[key].name);
			op_column_print_label(profile, column, key, &title);
		}
	OP_SET_TEXT(column->title, "%s", op_buffer_text(&title));
	return op_buffer_check(&title);
}

static struct op_error *too_many_axes(uint32_t axes)
{
	OP_LOCAL(op_buffer) nouns = { 0 };
	OP_LOCAL(op_buffer) merges = { 0 };
	if (axes & OP_AXIS_EVENT)
		op_buffer_printf(&nouns, "event");
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++) {
		if (!(axes & OP_LABEL_BIT(key)))
			continue;
		const bool thread = op_label_types[key].separate == OP_SEPARATE_THREAD;
		const char *name = op_label_types[key].name;
		op_buffer_printf(&nouns, "%s%s", nouns.size ? " and by " : "",
				 thread ? "thread" : (key == OP_LABEL_CPU ? "CPU" : name));
		op_buffer_printf(&merges, "%s%s", merges.size ? "," : "", thread ? "tgid" : name);
	}
	struct op_error *err =
		op_error_new("the samples differ by %s, and columns can show only one of these",
			     op_buffer_text(&nouns));
	if (!(axes & ~op_label_keys_separated_by(OP_SEPARATE_THREAD | OP_SEPARATE_CPU)))
		return op_error_suggest(err, "add --merge=cpu or --merge=tgid, or choose one with "
					     "cpu:N or tid:N");
	return op_error_suggest(err, "add --merge=%s%s", op_buffer_text(&merges),
				axes & OP_AXIS_EVENT ? ", or choose one event with event:NAME"
						     : "");
}

/* Any column other than OP_NONE marks a context as needing one. */
static void mark_chosen_contexts(const struct op_profile *profile)
{
	struct op_profile_context *contexts = profile->contexts.items;
	OP_VEC_EACH(count, &profile->counts)
		contexts[count->key.context].column = 0;
	/* Folding can leave a stack with other labels than its counts have. */
	const bool names_folded = op_profile_ledger_total(profile, OP_LEDGER_FOLDED_THREADS) ||
				  op_profile_ledger_total(profile, OP_LEDGER_FOLDED_NAMES);
	OP_VEC_EACH(stack, &profile->stacks)
		if (names_folded || op_stack_is_folded(stack))
			contexts[stack->key.context].column = 0;
	OP_VEC_EACH(branch, &profile->branches)
		contexts[branch->key.context].column = 0;
	OP_VEC_EACH(entry, &profile->timeline.entries)
		contexts[entry->context].column = 0;
	OP_VEC_EACH(wait, &profile->timeline.waits)
		contexts[wait->waiter.context].column = 0;
}

struct op_error *op_load_columns(struct op_profile *profile,
				 const struct op_profile_request *request)
{
	OP_AUTO_FREE uint32_t *leaders =
		calloc(op_profile_session(profile)->events.count + 1, sizeof *leaders);
	if (!leaders)
		return op_error_no_memory();
	mark_chosen_contexts(profile);
	find_leaders(profile, request->merge, leaders);
	OP_TRY(assign_columns(profile, leaders, request->merge));
	if (profile->columns.count > 1) { /* sorting moves them, so they are assigned again */
		qsort_r(profile->columns.items, profile->columns.count, sizeof(struct op_column),
			compare_columns, profile);
		op_table_reindex(&profile->columns);
		OP_TRY(assign_columns(profile, leaders, request->merge));
	}
	op_profile_update(profile);

	profile->axes = find_axes(profile);
	if (!request->any_axes && __builtin_popcount(profile->axes) > 1)
		return too_many_axes(profile->axes);
	OP_VEC_EACH(column, &profile->columns) {
		/* If no period was recorded, the number of samples is all there is to go by. */
		column->weight = column->total.period
					 ? op_event_weight(op_column_event(profile, column))
					 : OP_WEIGHT_SAMPLES;
		column->in_time = op_event_is_wait(op_column_event(profile, column));
		OP_TRY(give_title(profile, column));
	}
	return NULL;
}
