/* The draw is systematic sampling. A context's entries are laid end to end, each as long as its
 * weight, and points are put along them at equal distances from a random start. Each point stands
 * for an equal share of the total. The entries are sorted by stack, so the points spread over the
 * stacks more evenly than independent draws would. */
#include "libop/model/thin.h"

#include "libop/base/random.h"
#include "libop/model/context_limit.h"
#include "libop/model/intervals.h"

/* A step may borrow up to so many times its contexts, and all steps together so many times. */
#define MOST_BORROWED_AT_ONCE 7
#define MOST_BORROWED 3600

/* The entries of one context in one step. */
struct group {
	struct op_timed *entries;
	size_t count;
	uint32_t event;
	bool idle;
	bool other;
	uint64_t samples;
	uint64_t weight;
};

struct context_kind {
	bool idle, other;
};

struct thinner {
	struct op_session *session;
	const struct op_thinning_limits *limits;
	OP_VEC(struct group) groups;       /* of the step at hand */
	OP_VEC(struct context_kind) kinds; /* by context */
	OP_VEC(struct op_weighed_context) named;
};

static void thinner_release(struct thinner *thinner)
{
	op_vec_release(&thinner->groups);
	op_vec_release(&thinner->kinds);
	op_vec_release(&thinner->named);
}

static bool has_text(const struct op_session *session, uint32_t context, enum op_label_key key,
		     const char *text)
{
	struct op_label label;
	return op_labels_find(&session->labels, session->contexts.items[context].key.labels, key,
			      &label) &&
	       label.text && !strcmp(label.text, text);
}

static struct op_error *classify_contexts(struct thinner *thinner)
{
	const struct op_session *session = thinner->session;
	for (uint32_t id = (uint32_t)thinner->kinds.count; id < session->contexts.count; id++) {
		const struct context_kind kind = {
			.idle = op_labels_are_idle(&session->labels,
						   session->contexts.items[id].key.labels),
			.other = has_text(session, id, OP_LABEL_COMMAND, OP_NAME_OTHER) &&
				 has_text(session, id, OP_LABEL_THREAD, OP_NAME_OTHER),
		};
		OP_TRY(op_vec_push(&thinner->kinds, kind));
	}
	return NULL;
}

static enum op_weight weight_of(const struct thinner *thinner, uint32_t event)
{
	return op_event_weight(&thinner->session->events.items[event]);
}

static int by_event_and_weight(const void *left, const void *right)
{
	const struct group *a = left;
	const struct group *b = right;
	if (a->event != b->event)
		return OP_ORDER(a->event, b->event);
	return a->weight != b->weight ? OP_ORDER(b->weight, a->weight)
				      : OP_ORDER(a->entries, b->entries);
}

/* Groups the step that begins at *at, and moves on to the next. */
static struct op_error *group_step(struct thinner *thinner, size_t *at)
{
	const struct op_session *session = thinner->session;
	struct op_timed *const first = &session->timeline.entries.items[*at];
	struct op_timed *const end =
		session->timeline.entries.items + session->timeline.entries.count;
	thinner->groups.count = 0;
	for (struct op_timed *entry = first;
	     entry < end && entry->interval == first->interval && entry->step == first->step;
	     entry++, ++*at) {
		if (entry == first || entry->context != entry[-1].context) {
			const struct context_kind kind = thinner->kinds.items[entry->context];
			const uint32_t event = session->contexts.items[entry->context].key.event;
			OP_TRY(op_vec_push(&thinner->groups,
					   (struct group){ .entries = entry,
							   .event = event,
							   .idle = kind.idle,
							   .other = kind.other }));
		}
		struct group *group = &thinner->groups.items[thinner->groups.count - 1];
		group->count++;
		group->samples += entry->tally.samples;
		group->weight += op_tally_weight(entry->tally, weight_of(thinner, group->event));
	}
	op_vec_sort(&thinner->groups, by_event_and_weight);
	return NULL;
}

/* Is given the groups of one event in one step, the heaviest first. */
typedef struct op_error *thin_fn(struct thinner *thinner, const struct group *groups, size_t count,
				 const struct op_thinning_limits *limits);

static struct op_error *each_step(struct thinner *thinner, thin_fn *thin)
{
	struct op_timeline *timeline = &thinner->session->timeline;
	op_timeline_sort(timeline);
	OP_TRY(classify_contexts(thinner));
	for (size_t at = 0; at < timeline->entries.count;) {
		const struct op_thinning_limits *limits =
			&thinner->limits[timeline->entries.items[at].interval];
		if (!limits->samples && !limits->one_in && !limits->contexts &&
		    !limits->only_names) {
			at++;
			continue;
		}
		OP_TRY(group_step(thinner, &at));
		const struct group *const groups = thinner->groups.items;
		for (size_t first = 0, end = 0; first < thinner->groups.count; first = end) {
			while (end < thinner->groups.count &&
			       groups[end].event == groups[first].event)
				end++;
			OP_TRY(thin(thinner, groups + first, end - first, limits));
		}
	}
	return NULL;
}

static struct op_interval *interval_of(const struct thinner *thinner, const struct group *group)
{
	return &thinner->session->timeline.intervals.items[group->entries->interval];
}

static void note_loss(const struct thinner *thinner, const struct group *group)
{
	struct op_interval *interval = interval_of(thinner, group);
	interval->thinning = OP_MAX(interval->thinning, OP_THINNING_SOME);
}

/* How many contexts a step may keep. It borrows what it lacks, or repays with what it leaves. */
static size_t allow_contexts(const struct op_thinning_limits *limits, size_t wanted)
{
	const uint64_t own = limits->contexts;
	const uint64_t credit =
		own * MOST_BORROWED - OP_MIN(*limits->borrowed, own * MOST_BORROWED);
	const uint64_t allowed = own + OP_MIN(credit, own * MOST_BORROWED_AT_ONCE);
	const uint64_t owed = *limits->borrowed + OP_MIN(wanted, allowed);
	*limits->borrowed = owed - OP_MIN(own, owed);
	return (size_t)allowed;
}

static struct op_error *fold_contexts(struct thinner *thinner, const struct group *groups,
				      size_t count, const struct op_thinning_limits *limits)
{
	if (!limits->contexts)
		return NULL;
	thinner->named.count = 0;
	for (const struct group *group = groups; group < groups + count; group++)
		if (!group->idle && !group->other)
			OP_TRY(op_vec_push(&thinner->named,
					   (struct op_weighed_context){ group->entries->context,
									group->weight }));
	/* Threads wait in every second, so waits would borrow it all and never repay. */
	const bool borrows = limits->borrowed &&
			     !op_event_is_wait(&thinner->session->events.items[groups->event]);
	OP_TRY(op_contexts_limit(thinner->session, thinner->named.items, thinner->named.count,
				 borrows ? allow_contexts(limits, thinner->named.count)
					 : limits->contexts));

	const struct op_weighed_context *next = thinner->named.items;
	for (const struct group *group = groups; group < groups + count; group++) {
		if (group->idle || group->other)
			continue;
		const uint32_t context = next++->context;
		if (context == group->entries->context)
			continue;
		for (size_t i = 0; i < group->count; i++)
			group->entries[i].context = context;
		note_loss(thinner, group);
	}
	return NULL;
}

static void keep_only_total(struct op_timed *entry)
{
	*entry = (struct op_timed){ .interval = entry->interval,
				    .step = entry->step,
				    .context = entry->context,
				    .leaf = OP_NONE,
				    .thread = { OP_NONE, OP_NONE },
				    .tally = entry->tally };
}

/* The part of a total that lies before a fraction of the way, rounded by chance. */
static uint64_t share_before(uint64_t total, double fraction, double chance)
{
	const double share = (double)total * fraction + chance;
	return share >= (double)total ? total : (uint64_t)share;
}

/* The one of its two sums by which a tally is not weighed. */
static uint64_t *other_sum(struct op_tally *tally, enum op_weight weight)
{
	return weight == OP_WEIGHT_PERIOD ? &tally->samples : &tally->period;
}

/* The work on the entries of a group that have a leaf. */
struct draw {
	struct op_timed *entries;
	size_t count;
	enum op_weight weight;
	struct op_tally total;
	uint64_t points;
	double start, rounding; /* random, from 0 to 1 */
};

/* How many points fall in the next entry. `sum` and `passed` follow the entries before it. */
static uint64_t next_hits(const struct draw *draw, const struct op_timed *entry, uint64_t *sum,
			  uint64_t *passed)
{
	const uint64_t before = *passed;
	const uint64_t total = op_tally_weight(draw->total, draw->weight);
	*sum += op_tally_weight(entry->tally, draw->weight);
	*passed = share_before(draw->points, (double)*sum / (double)total, draw->start);
	return *passed - before;
}

/* An entry's other sum keeps its ratio to the weight, as far as the exact total allows. */
static double other_estimate(const struct draw *draw, struct op_tally tally, uint64_t hits)
{
	return hits ? (double)hits * (double)*other_sum(&tally, draw->weight) /
			       (double)op_tally_weight(tally, draw->weight)
		    : 0;
}

/* Leaves the entries that are not drawn with nothing. */
static void apply_draw(struct draw *draw)
{
	uint64_t sum = 0, passed = 0, kept = 0;
	double estimate = 0;
	for (const struct op_timed *entry = draw->entries; entry < draw->entries + draw->count;
	     entry++) {
		const uint64_t hits = next_hits(draw, entry, &sum, &passed);
		estimate += other_estimate(draw, entry->tally, hits);
		kept += OP_MIN(hits, entry->kept);
	}

	/* An entry that is weighed by its period must still have the samples that it keeps. */
	const bool by_period = draw->weight == OP_WEIGHT_PERIOD;
	const uint64_t spare = *other_sum(&draw->total, draw->weight) - (by_period ? kept : 0);
	uint64_t weight_given = 0, spare_given = 0;
	double estimated = 0;
	sum = passed = 0;
	for (struct op_timed *entry = draw->entries; entry < draw->entries + draw->count; entry++) {
		const uint64_t hits = next_hits(draw, entry, &sum, &passed);
		estimated += other_estimate(draw, entry->tally, hits);
		const uint64_t weight =
			share_before(op_tally_weight(draw->total, draw->weight),
				     (double)passed / (double)draw->points, draw->rounding) -
			weight_given;
		const double so_far = passed == draw->points || estimate <= 0
					      ? (double)passed / (double)draw->points
					      : estimated / estimate;
		const uint64_t other = share_before(spare, so_far, draw->rounding) - spare_given;
		weight_given += weight;
		spare_given += other;
		entry->kept = (uint32_t)OP_MIN(hits, entry->kept);
		entry->tally = by_period ? (struct op_tally){ other + entry->kept, weight }
					 : (struct op_tally){ weight, other };
	}
}

static void thin_group(const struct thinner *thinner, const struct group *group, uint64_t points)
{
	struct draw draw = { .entries = group->entries,
			     .weight = weight_of(thinner, group->event),
			     .points = points };
	uint64_t kept = 0;
	for (; draw.count < group->count && draw.entries[draw.count].leaf != OP_NONE;
	     draw.count++) {
		struct op_timed *entry = &draw.entries[draw.count];
		entry->kept = (uint32_t)OP_MIN(OP_MAX(entry->kept, 1), entry->tally.samples);
		op_tally_add(&draw.total, entry->tally);
		kept += entry->kept;
	}
	if (draw.count <= 1 || kept <= points)
		return;
	if (!op_tally_weight(draw.total, draw.weight))
		draw.weight = OP_WEIGHT_SAMPLES;

	/* `kept` differs at each thinning of a group, so that its draws are independent. */
	const uint64_t seed[] = { op_step_start_ns(interval_of(thinner, group), draw.entries->step),
				  draw.total.samples, draw.total.period, kept,
				  draw.entries->context };
	uint64_t random = 0;
	for (size_t i = 0; i < OP_COUNT_OF(seed); i++)
		random = op_random_mix(random + seed[i]);
	draw.start = op_random_fraction(&random);
	draw.rounding = op_random_fraction(&random);
	apply_draw(&draw);
	note_loss(thinner, group);
}

/* Shares the samples among the contexts by their weight. */
static struct op_error *draw_samples(struct thinner *thinner, const struct group *groups,
				     size_t count, const struct op_thinning_limits *limits)
{
	uint64_t samples = 0;
	double weight = 0;
	for (const struct group *group = groups; group < groups + count; group++) {
		samples += group->idle ? 0 : group->samples;
		weight += group->idle ? 0 : (double)group->weight;
	}
	if (limits->only_names || (!limits->samples && limits->one_in <= 1))
		return NULL;
	if (limits->one_in)
		samples /= limits->one_in;
	if (limits->samples)
		samples = OP_MIN(samples, limits->samples);
	for (const struct group *group = groups; group < groups + count; group++) {
		const double share = weight > 0 ? (double)group->weight / weight : 0;
		if (!group->idle)
			thin_group(thinner, group, OP_MAX(share_before(samples, share, 0.5), 1));
	}
	return NULL;
}

static void lengthen_steps(struct op_timeline *timeline, const struct op_thinning_limits *limits)
{
	OP_VEC_EACH(entry, &timeline->entries) {
		const struct op_interval *interval = &timeline->intervals.items[entry->interval];
		struct op_interval longer = *interval;
		longer.step_ns = limits[entry->interval].step_ns;
		if (longer.step_ns > interval->step_ns && longer.step_ns % interval->step_ns == 0)
			entry->step = op_step_at(&longer, op_step_start_ns(interval, entry->step));
	}
	for (size_t id = 0; id < timeline->intervals.count; id++) {
		struct op_interval *interval = &timeline->intervals.items[id];
		if (limits[id].step_ns && limits[id].step_ns % interval->step_ns == 0)
			interval->step_ns = limits[id].step_ns;
		if (limits[id].only_names)
			interval->thinning = OP_THINNING_NAMES;
	}
}

struct op_error *op_timeline_thin(struct op_session *session,
				  const struct op_thinning_limits *limits)
{
	struct op_timeline *timeline = &session->timeline;
	OP_LOCAL(thinner) thinner = { .session = session, .limits = limits };
	lengthen_steps(timeline, limits);
	OP_VEC_EACH(entry, &timeline->entries)
		if (limits[entry->interval].only_names)
			keep_only_total(entry);
	OP_TRY(each_step(&thinner, fold_contexts));
	OP_SCOPED(op_error) err = each_step(&thinner, draw_samples);

	size_t count = 0;
	OP_VEC_EACH(entry, &timeline->entries) {
		if (!err && timeline->intervals.items[entry->interval].thinning &&
		    thinner.kinds.items[entry->context].idle)
			keep_only_total(entry);
		if (entry->tally.samples || entry->tally.period)
			timeline->entries.items[count++] = *entry;
	}
	timeline->entries.count = count;
	op_timeline_sort(timeline);
	return OP_MOVE(err);
}
