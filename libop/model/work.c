#include "libop/model/work.h"

#include "libop/base/clock.h"
#include "libop/model/merge.h"

#define LEAST_CPUS 0.04

enum {
	MOST_SLOTS = 1 << 22, /* 48 days of seconds */
	QUIET_SLOTS = 200,    /* are listed on each side of any work; a suspend can last weeks */
	START_SLOTS = 5,      /* in which the recorder's own work is its start */
	PAGE_BITS = 12,
	BLOCK_BITS = 6, /* stands in for a function */
	USUAL_KHZ = 1000000,
	USUAL_SAMPLES_A_SECOND = 1000,
};

struct owner {
	bool works;
	bool is_recorder;
	uint64_t command, thread;
};

/* An interval or an entry, and its start. */
struct ranked {
	uint64_t start_ns;
	uint32_t id;
};

struct builder {
	const struct op_session *session;
	uint32_t recording;
	const uint32_t *functions;
	struct op_work_series *series;

	OP_VEC(struct ranked) entries;  /* those that are work, in order of time */
	OP_VEC(struct owner) owners;    /* by context */
	OP_TABLE(struct op_work) parts; /* of the slot that is being added up */
};

static void builder_release(struct builder *builder)
{
	op_vec_release(&builder->entries);
	op_vec_release(&builder->owners);
	op_table_release(&builder->parts);
}

void op_work_series_release(struct op_work_series *series)
{
	op_vec_release(&series->slots);
	op_vec_release(&series->work);
}

static uint64_t slot_ns(const struct op_interval *interval)
{
	return OP_MAX(interval->step_ns, OP_SECOND_NS);
}

/* The first time, from at_ns on, that is in a slot near some work. UINT64_MAX if there is none. */
static uint64_t skip_quiet(const struct builder *builder, uint64_t length_ns, uint64_t at_ns)
{
	const struct ranked *entries = builder->entries.items;
	const uint64_t slot = at_ns / length_ns;
	const size_t next = OP_COUNT_LEADING(i, builder->entries.count,
					     entries[i].start_ns / length_ns + QUIET_SLOTS < slot);
	if (next == builder->entries.count)
		return UINT64_MAX;
	const uint64_t busy = entries[next].start_ns / length_ns;
	return busy > slot + QUIET_SLOTS ? (busy - QUIET_SLOTS) * length_ns : at_ns;
}

/* A second that a flush cut in two is one slot. */
static struct op_error *add_slots(struct builder *builder, const struct op_interval *interval)
{
	__auto_type slots = &builder->series->slots;
	const uint64_t length_ns = slot_ns(interval);
	for (uint64_t at = skip_quiet(builder, length_ns, interval->start_ns);
	     at < interval->end_ns && slots->count < MOST_SLOTS;) {
		const uint64_t left = length_ns - at % length_ns;
		const struct op_slot slot = { interval->span,
					      interval->thinning != OP_THINNING_NAMES, at,
					      at + OP_MIN(left, interval->end_ns - at) };
		struct op_slot *last = slots->count ? &slots->items[slots->count - 1] : NULL;
		if (last && last->start_ns / OP_SECOND_NS == (slot.end_ns - 1) / OP_SECOND_NS) {
			last->end_ns = slot.end_ns;
			last->has_code &= slot.has_code;
		} else {
			OP_TRY(op_vec_push(slots, slot));
		}
		at = skip_quiet(builder, length_ns, slot.end_ns);
	}
	return NULL;
}

static int compare_starts(const void *a, const void *b)
{
	return OP_ORDER(((const struct ranked *)a)->start_ns, ((const struct ranked *)b)->start_ns);
}

static bool is_own(const struct builder *builder, uint32_t interval)
{
	const struct op_session *session = builder->session;
	return session->spans.items[session->timeline.intervals.items[interval].span].recording ==
	       builder->recording;
}

static struct op_error *list_slots(struct builder *builder)
{
	const struct op_timeline *timeline = &builder->session->timeline;
	OP_LOCAL_VEC(struct ranked) order = { 0 };
	for (uint32_t id = 0; id < timeline->intervals.count; id++)
		if (is_own(builder, id))
			OP_TRY(op_vec_push(
				&order,
				(struct ranked){ timeline->intervals.items[id].start_ns, id }));
	op_vec_sort(&order, compare_starts);
	OP_VEC_EACH(interval, &order)
		OP_TRY(add_slots(builder, &timeline->intervals.items[interval->id]));
	return NULL;
}

static bool tells_time(const struct op_event *event)
{
	return event->unit == OP_UNIT_NANOSECONDS || event->unit == OP_UNIT_CYCLES;
}

static const struct op_event *event_of(const struct builder *builder, uint32_t context)
{
	const struct op_session *session = builder->session;
	return &session->events.items[session->contexts.items[context].key.event];
}

/* The recording's first event that tells CPU time, or else its first. NULL if it has only waits. */
static const struct op_event *choose_event(const struct builder *builder)
{
	const struct op_event *best = NULL;
	OP_VEC_EACH(entry, &builder->session->timeline.entries) {
		const struct op_event *event = event_of(builder, entry->context);
		if (event == best || !is_own(builder, entry->interval) || op_event_is_wait(event))
			continue;
		if (!best ||
		    (tells_time(event) == tells_time(best) ? event < best : tells_time(event)))
			best = event;
	}
	return best;
}

static bool is_recorder(const char *command)
{
	return command && (!strcmp(command, "oprofiled") || !strcmp(command, "operf") ||
			   !strcmp(command, "op-spawner"));
}

static struct op_error *list_owners(struct builder *builder, const struct op_event *event)
{
	const struct op_labels *labels = &builder->session->labels;
	for (uint32_t id = 0; id < builder->session->contexts.count; id++) {
		const uint32_t set = builder->session->contexts.items[id].key.labels;
		struct op_label command = { .number = UINT64_MAX };
		struct op_label thread = command;
		op_labels_find(labels, set, OP_LABEL_COMMAND, &command);
		op_labels_find(labels, set, OP_LABEL_THREAD, &thread);
		/* Big and little cores have an event each, with one name. */
		const bool works = !op_labels_are_idle(labels, set) &&
				   !strcmp(event_of(builder, id)->name, event->name);
		OP_TRY(op_vec_push(&builder->owners,
				   (struct owner){ works, is_recorder(command.text), command.number,
						   thread.number }));
	}
	return NULL;
}

/* Only roughly, where the event or the recording does not tell. */
static double cpu_seconds(const struct builder *builder, const struct op_timed *entry)
{
	const struct op_event *event = event_of(builder, entry->context);
	const uint32_t khz = builder->session->recordings.items[builder->recording].cpu_khz;
	if (!entry->tally.period || !tells_time(event))
		return (double)entry->tally.samples / USUAL_SAMPLES_A_SECOND;
	return (double)entry->tally.period /
	       (event->unit == OP_UNIT_CYCLES ? (khz ? khz : USUAL_KHZ) * 1e3 : 1e9);
}

static struct op_error *add_entry(struct builder *builder, const struct op_timed *entry,
				  uint32_t slot)
{
	const struct owner *owner = &builder->owners.items[entry->context];
	const struct op_slot *in = &builder->series->slots.items[slot];
	struct op_work_part parts[OP_WORK_FUNCTION + 1] = {
		{ 0, 0, OP_WORK_WHOLE },
		{ owner->command, 0, OP_WORK_COMMAND },
		{ owner->thread, 0, OP_WORK_THREAD },
	};
	size_t count = OP_WORK_IMAGE;
	if (entry->leaf != OP_NONE && in->has_code) {
		const struct op_frame_key *leaf = &builder->session->frames.items[entry->leaf].key;
		const uint64_t function = builder->functions ? builder->functions[entry->leaf]
							     : leaf->offset >> BLOCK_BITS;
		parts[count++] = (struct op_work_part){ 0, leaf->image, OP_WORK_IMAGE };
		parts[count++] = (struct op_work_part){ leaf->offset >> PAGE_BITS, leaf->image,
							OP_WORK_PAGE };
		parts[count++] = (struct op_work_part){ function, leaf->image, OP_WORK_FUNCTION };
	}
	const double cpus = cpu_seconds(builder, entry) / op_slot_seconds(in);
	for (size_t i = 0; i < count; i++) {
		struct op_work *work = op_table_put(&builder->parts, &parts[i]);
		if (!work)
			return op_error_no_memory();
		const bool exact = parts[i].kind == OP_WORK_WHOLE || !entry->kept;
		work->slot = slot;
		work->cpus += (float)cpus;
		work->evidence += (float)(exact ? entry->tally.samples : entry->kept);
	}
	return NULL;
}

static struct op_error *end_slot(struct builder *builder)
{
	OP_VEC_EACH(work, &builder->parts)
		if (work->cpus >= LEAST_CPUS)
			OP_TRY(op_vec_push(&builder->series->work, *work));
	builder->parts.count = 0;
	op_table_reindex(&builder->parts);
	return NULL;
}

static struct op_error *list_entries(struct builder *builder)
{
	const struct op_timeline *timeline = &builder->session->timeline;
	for (uint32_t id = 0; id < timeline->entries.count; id++) {
		const struct op_timed *entry = &timeline->entries.items[id];
		if (!is_own(builder, entry->interval) ||
		    !builder->owners.items[entry->context].works)
			continue;
		const uint64_t start_ns =
			op_step_start_ns(&timeline->intervals.items[entry->interval], entry->step);
		OP_TRY(op_vec_push(&builder->entries, (struct ranked){ start_ns, id }));
	}
	op_vec_sort(&builder->entries, compare_starts);
	return NULL;
}

static struct op_error *add_entries(struct builder *builder)
{
	const struct ranked *next = builder->entries.items;
	const struct ranked *const end = next + builder->entries.count;
	for (uint32_t slot = 0; slot < builder->series->slots.count; slot++) {
		for (; next < end && next->start_ns < builder->series->slots.items[slot].end_ns;
		     next++) {
			const struct op_timed *entry =
				&builder->session->timeline.entries.items[next->id];
			if (slot >= START_SLOTS ||
			    !builder->owners.items[entry->context].is_recorder)
				OP_TRY(add_entry(builder, entry, slot));
		}
		OP_TRY(builder->parts.count ? end_slot(builder) : NULL);
	}
	return NULL;
}

static int compare_work(const void *left, const void *right)
{
	const struct op_work *a = left;
	const struct op_work *b = right;
	if (a->key.kind != b->key.kind)
		return OP_ORDER(a->key.kind, b->key.kind);
	if (a->key.image != b->key.image)
		return OP_ORDER(a->key.image, b->key.image);
	return a->key.which != b->key.which ? OP_ORDER(a->key.which, b->key.which)
					    : OP_ORDER(a->slot, b->slot);
}

struct op_error *op_work_series_build(const struct op_session *session, uint32_t recording,
				      const uint32_t *functions, struct op_work_series *series)
{
	OP_LOCAL(builder) builder = { session, recording, functions, .series = series };
	const struct op_event *event = choose_event(&builder);
	if (!event)
		return NULL;
	OP_TRY(list_owners(&builder, event));
	OP_TRY(list_entries(&builder));
	OP_TRY(list_slots(&builder));
	OP_TRY(add_entries(&builder));
	op_vec_sort(&series->work, compare_work);
	return NULL;
}
