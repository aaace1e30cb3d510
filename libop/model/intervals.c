#include "libop/model/intervals.h"

#define BY(member)                  \
	if (a->member != b->member) \
	return a->member < b->member ? -1 : 1

static int by_entry(const void *left, const void *right)
{
	const struct op_timed *a = left;
	const struct op_timed *b = right;
	BY(interval);
	BY(step);
	BY(context);
	BY(leaf);
	BY(thread.tid);
	BY(thread.pid);
	BY(has_stack);
	BY(stack_end);
	return 0;
}

void op_timeline_sort(struct op_timeline *timeline)
{
	struct op_timed *const entries = timeline->entries.items;
	size_t sorted = 1;
	while (sorted < timeline->entries.count &&
	       by_entry(&entries[sorted - 1], &entries[sorted]) <= 0)
		sorted++;
	if (sorted < timeline->entries.count)
		op_vec_sort(&timeline->entries, by_entry);

	size_t count = 0;
	OP_VEC_EACH(entry, &timeline->entries) {
		struct op_timed *last = count ? &entries[count - 1] : NULL;
		if (last && !by_entry(last, entry)) {
			op_tally_add(&last->tally, entry->tally);
			last->kept += OP_MIN(entry->kept, UINT32_MAX - last->kept);
		} else {
			entries[count++] = *entry;
		}
	}
	timeline->entries.count = count;
}

static int by_part(const void *left, const void *right)
{
	const struct op_interval_part *a = left;
	const struct op_interval_part *b = right;
	BY(interval);
	BY(start_ns);
	return 0;
}

struct op_error *op_timeline_keep(struct op_timeline *timeline, struct op_interval_part *parts,
				  size_t count)
{
	OP_LOCAL(op_timeline) cut = { 0 };
	if (count)
		qsort(parts, count, sizeof *parts, by_part);
	for (size_t i = 0; i < count; i++) {
		struct op_interval interval = timeline->intervals.items[parts[i].interval];
		interval.interest = parts[i].interest;
		interval.start_ns = parts[i].start_ns;
		interval.end_ns = parts[i].end_ns;
		OP_TRY(op_vec_push(&cut.intervals, interval));
	}

	size_t kept = 0;
	OP_VEC_EACH(entry, &timeline->entries) {
		const struct op_interval_part step = {
			.interval = entry->interval,
			.start_ns = op_step_start_ns(&timeline->intervals.items[entry->interval],
						     entry->step),
		};
		const size_t end = OP_COUNT_LEADING(at, count, by_part(&parts[at], &step) <= 0);
		if (!end || parts[end - 1].interval != entry->interval ||
		    parts[end - 1].end_ns <= step.start_ns)
			continue;
		entry->interval = (uint32_t)end - 1;
		entry->step = op_step_at(&cut.intervals.items[end - 1], step.start_ns);
		timeline->entries.items[kept++] = *entry;
	}
	timeline->entries.count = kept;
	OP_SWAP(timeline->intervals, cut.intervals);
	return NULL;
}

struct parts {
	struct op_interval_part *items;
	size_t count, capacity;
};

static void parts_release(struct parts *parts)
{
	op_vec_release(parts);
}

/* Adds what there is of a part between two times. */
static struct op_error *add_part(struct parts *parts, struct op_interval_part part,
				 uint64_t start_ns, uint64_t end_ns)
{
	part.start_ns = OP_MAX(part.start_ns, start_ns);
	part.end_ns = OP_MIN(part.end_ns, end_ns);
	return part.start_ns < part.end_ns ? op_vec_push(parts, part) : NULL;
}

static struct op_interval_part whole(const struct op_timeline *timeline, uint32_t id)
{
	const struct op_interval *interval = &timeline->intervals.items[id];
	return (struct op_interval_part){ id, interval->interest, interval->start_ns,
					  interval->end_ns };
}

/* The nearest ends of steps, at or before a time and at or after it, within the interval. */
static uint64_t round_down(const struct op_interval *interval, uint64_t time_ns)
{
	if (time_ns >= interval->end_ns)
		return interval->end_ns;
	return OP_MAX(time_ns - time_ns % interval->step_ns, interval->start_ns);
}

static uint64_t round_up(const struct op_interval *interval, uint64_t time_ns)
{
	const uint64_t down_ns = round_down(interval, time_ns);
	return down_ns >= time_ns || down_ns == interval->end_ns
		       ? down_ns
		       : op_step_end_ns(interval, op_step_at(interval, time_ns));
}

static uint32_t recording_of(const struct op_session *session, uint32_t span)
{
	return session->spans.items[span].recording;
}

struct op_error *op_timeline_raise_interest(struct op_session *session, uint32_t recording,
					    uint64_t start_ns, uint64_t end_ns,
					    enum op_interest interest)
{
	struct op_timeline *timeline = &session->timeline;
	OP_LOCAL(parts) parts = { 0 };
	for (uint32_t id = 0; id < timeline->intervals.count; id++) {
		const struct op_interval *interval = &timeline->intervals.items[id];
		struct op_interval_part part = whole(timeline, id);
		const bool changes = recording_of(session, interval->span) == recording &&
				     interval->interest < interest && start_ns < end_ns;
		const uint64_t from_ns = changes ? round_down(interval, start_ns) : part.end_ns;
		const uint64_t to_ns = changes ? round_up(interval, end_ns) : part.end_ns;
		OP_TRY(add_part(&parts, part, 0, from_ns));
		OP_TRY(add_part(&parts, part, to_ns, UINT64_MAX));
		part.interest = interest;
		OP_TRY(add_part(&parts, part, from_ns, to_ns));
	}
	return op_timeline_keep(timeline, parts.items, parts.count);
}

/* An interval with its position, for sorting. */
struct numbered {
	struct op_interval interval;
	uint32_t id;
	uint32_t group; /* its span, or its recording */
};

static int by_time(const void *left, const void *right)
{
	const struct numbered *a = left;
	const struct numbered *b = right;
	BY(group);
	BY(interval.start_ns);
	BY(id);
	return 0;
}

static bool continues(const struct op_interval *a, const struct op_interval *b)
{
	return a->end_ns == b->start_ns && a->span == b->span && a->step_ns == b->step_ns &&
	       a->thinning == b->thinning && a->interest == b->interest &&
	       (b->end_ns - a->start_ns) / a->step_ns < INT32_MAX;
}

struct op_error *op_timeline_join(struct op_timeline *timeline)
{
	OP_LOCAL_VEC(struct numbered) order = { 0 };
	OP_LOCAL_VEC(uint32_t) new_ids = { 0 };
	OP_LOCAL(op_timeline) joined = { 0 };
	OP_TRY(op_vec_reserve(&new_ids, timeline->intervals.count));
	OP_VEC_EACH(interval, &timeline->intervals)
		OP_TRY(op_vec_push(&order, (struct numbered){ *interval, (uint32_t)order.count,
							      interval->span }));
	op_vec_sort(&order, by_time);
	OP_VEC_EACH(next, &order) {
		const size_t count = joined.intervals.count;
		if (count && continues(&joined.intervals.items[count - 1], &next->interval))
			joined.intervals.items[count - 1].end_ns = next->interval.end_ns;
		else
			OP_TRY(op_vec_push(&joined.intervals, next->interval));
		new_ids.items[next->id] = (uint32_t)joined.intervals.count - 1;
	}
	OP_VEC_EACH(entry, &timeline->entries) {
		const uint64_t start_ns =
			op_step_start_ns(&timeline->intervals.items[entry->interval], entry->step);
		entry->interval = new_ids.items[entry->interval];
		entry->step = op_step_at(&joined.intervals.items[entry->interval], start_ns);
	}
	OP_SWAP(timeline->intervals, joined.intervals);
	op_timeline_sort(timeline);
	return NULL;
}

/* Settling. */

static int by_detail(const void *left, const void *right)
{
	const struct numbered *a = left;
	const struct numbered *b = right;
	BY(interval.thinning);
	BY(interval.step_ns);
	if (a->interval.interest != b->interval.interest)
		return OP_ORDER(b->interval.interest, a->interval.interest);
	return by_time(left, right);
}

/* Gives an interval every step that the parts in `taken` do not wholly cover. They are in order of
 * time, before and after. `changed` is room to work in. */
static struct op_error *take_rest(struct parts *taken, const struct numbered *next,
				  struct parts *changed)
{
	const struct op_interval *interval = &next->interval;
	const struct op_interval_part own = { next->id, interval->interest, interval->start_ns,
					      interval->end_ns };
	const struct op_interval_part *const old = taken->items;
	const size_t first = OP_COUNT_LEADING(at, taken->count, old[at].end_ns <= own.start_ns);
	const size_t end = OP_COUNT_LEADING(at, taken->count, old[at].start_ns < own.end_ns);

	uint64_t done_ns = own.start_ns;
	changed->count = 0;
	if (first < end)
		OP_TRY(add_part(changed, old[first], 0, own.start_ns));
	for (size_t run = first, run_end; run < end; run = run_end) {
		run_end = run + 1;
		while (run_end < end && old[run_end].start_ns == old[run_end - 1].end_ns)
			run_end++;
		const uint64_t from_ns = round_up(interval, old[run].start_ns);
		const uint64_t to_ns = round_down(interval, old[run_end - 1].end_ns);
		if (from_ns >= to_ns)
			continue;
		OP_TRY(add_part(changed, own, done_ns, from_ns));
		for (size_t at = run; at < run_end; at++)
			OP_TRY(add_part(changed, old[at], from_ns, to_ns));
		done_ns = to_ns;
	}
	OP_TRY(add_part(changed, own, done_ns, UINT64_MAX));
	if (first < end)
		OP_TRY(add_part(changed, old[end - 1], own.end_ns, UINT64_MAX));

	OP_TRY(op_vec_reserve(taken, changed->count));
	op_vec_splice(taken, first, end - first, changed->count);
	for (size_t i = 0; i < changed->count; i++)
		taken->items[first + i] = changed->items[i];
	return NULL;
}

/* Adds the parts that count of some intervals, each of which overlaps another. */
static struct op_error *settle_cluster(struct numbered *cluster, size_t count, struct parts *out)
{
	OP_LOCAL(parts) taken = { 0 };
	OP_LOCAL(parts) changed = { 0 };
	qsort(cluster, count, sizeof *cluster, by_detail);
	for (size_t i = 0; i < count; i++)
		OP_TRY(take_rest(&taken, &cluster[i], &changed));
	OP_VEC_EACH(part, &taken) {
		struct op_interval_part *last = out->count ? &out->items[out->count - 1] : NULL;
		if (last && last->interval == part->interval && last->end_ns == part->start_ns)
			last->end_ns = part->end_ns;
		else
			OP_TRY(op_vec_push(out, *part));
	}
	return NULL;
}

static struct op_error *settle_intervals(struct op_session *session)
{
	struct op_timeline *timeline = &session->timeline;
	OP_LOCAL_VEC(struct numbered) order = { 0 };
	OP_LOCAL(parts) parts = { 0 };
	OP_VEC_EACH(interval, &timeline->intervals)
		OP_TRY(op_vec_push(&order,
				   (struct numbered){ *interval, (uint32_t)order.count,
						      recording_of(session, interval->span) }));
	op_vec_sort(&order, by_time);
	bool overlaps = false;
	for (size_t first = 0, end = 0; first < order.count; first = end) {
		uint64_t end_ns = order.items[end++].interval.end_ns;
		for (; end < order.count && order.items[end].group == order.items[first].group &&
		       order.items[end].interval.start_ns < end_ns;
		     end++)
			end_ns = OP_MAX(end_ns, order.items[end].interval.end_ns);
		overlaps |= end - first > 1;
		OP_TRY(end - first > 1
			       ? settle_cluster(order.items + first, end - first, &parts)
			       : op_vec_push(&parts, whole(timeline, order.items[first].id)));
	}
	return overlaps ? op_timeline_keep(timeline, parts.items, parts.count) : NULL;
}

/* The first row of a wait or a mark, by what makes rows the same. */
struct seen {
	struct seen_key {
		uint64_t time_ns;
		uint64_t what; /* a thread, or the checksum of a text */
		uint64_t recording;
	} key;
	size_t position; /* plus one */
};

struct op_error *op_timeline_settle(struct op_session *session)
{
	struct op_timeline *timeline = &session->timeline;
	OP_LOCAL_TABLE(struct seen) waits = { 0 };
	OP_LOCAL_TABLE(struct seen) marks = { 0 };
	if (!op_table_reserve(&waits, timeline->waits.count) ||
	    !op_table_reserve(&marks, timeline->marks.count))
		return op_error_no_memory();
	OP_TRY(settle_intervals(session));

	OP_VEC_EACH(wait, &timeline->waits) {
		const struct op_thread_id thread = wait->waiter.thread;
		const struct seen_key key = {
			wait->start_ns,
			/* Joined waits may have only names. */
			(uint64_t)thread.pid << 32 |
				(thread.tid == OP_NONE ? wait->waiter.context : thread.tid),
			recording_of(session,
				     session->contexts.items[wait->waiter.context].key.span),
		};
		struct seen *seen = op_table_put(&waits, &key);
		const bool is_new = !seen->position;
		if (is_new)
			seen->position = waits.count;
		struct op_wait *best = &timeline->waits.items[seen->position - 1];
		if (is_new || wait->end_ns > best->end_ns ||
		    (wait->end_ns == best->end_ns && !(wait->flags & OP_WAIT_UNENDED)))
			*best = *wait;
	}
	timeline->waits.count = waits.count;

	OP_VEC_EACH(mark, &timeline->marks) {
		const struct seen_key key = { mark->time_ns,
					      op_checksum_of(mark->text, strlen(mark->text)),
					      recording_of(session, mark->span) };
		struct seen *seen = op_table_put(&marks, &key);
		if (seen->position) {
			free(mark->text);
			continue;
		}
		seen->position = marks.count;
		timeline->marks.items[marks.count - 1] = *mark;
	}
	timeline->marks.count = marks.count;
	return NULL;
}
