#include "libop/store/retention/stages.h"

#include "libop/base/clock.h"
#include "libop/model/intervals.h"
#include "libop/model/merge.h"
#include "libop/model/unusual.h"

#define MINUTE 60
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define SECONDS(count) ((uint64_t)(count)*OP_SECOND_NS)

#define BY_SECOND                                                      \
	{                                                              \
		.step_ns = OP_SECOND_NS, .samples = 40, .contexts = 64 \
	}
#define BY_NAME(seconds, most)                                                      \
	{                                                                           \
		.step_ns = SECONDS(seconds), .contexts = (most), .only_names = true \
	}

/* clang-format off */
const struct op_stage op_stages[OP_STAGE_GONE + 1] = {
	{ .size = 1 },
	{ .due_s = 15 * MINUTE, .size = 1,
	  .details = { BY_SECOND },
	  .join_ns = SECONDS(MINUTE), .ns_a_stall = SECONDS(6), .keeps_marked_waits = true },
	{ .due_s = 3 * HOUR, .size = 1.0 / 12,
	  .details = { BY_NAME(MINUTE, 32), BY_SECOND, { .step_ns = OP_SECOND_NS / 10, .samples = 20 } },
	  .join_ns = SECONDS(10 * MINUTE), .ns_a_stall = SECONDS(MINUTE), .keeps_marked_waits = true },
	{ .due_s = DAY, .size = 1.0 / 64,
	  .details = { BY_NAME(10 * MINUTE, 32), BY_SECOND, BY_SECOND }, .drops_ids = true,
	  .join_ns = SECONDS(HOUR), .ns_a_stall = SECONDS(5 * MINUTE) },
	{ .due_s = 12 * DAY, .size = 1.0 / 256,
	  .details = { BY_NAME(HOUR, 32), BY_NAME(1, 4), BY_NAME(1, 8) }, .drops_ids = true,
	  .join_ns = SECONDS(6 * HOUR), .ns_a_stall = SECONDS(HOUR) },
	{ .due_s = 60 * DAY, .size = 1.0 / 1024,
	  .details = { BY_NAME(6 * HOUR, 16), BY_NAME(6 * HOUR, 16), BY_NAME(6 * HOUR, 16) },
	  .drops_ids = true, .join_ns = SECONDS(DAY), .ns_a_stall = SECONDS(DAY) },
	{ .due_s = 360 * DAY },
	{ .due_s = 1e16 }, /* later than any other stage is due for the newest row */
};
/* clang-format on */

/* So that a restless machine does not fill the budget with them, only the most striking seconds
 * count as unusual: these many, and one in so many more. Of a long run of them, the first do. */
#define FEWEST_UNUSUAL_NS SECONDS(20)
#define UNUSUAL_ONE_IN 100
#define LONGEST_UNUSUAL_NS SECONDS(10)

void op_stretches_release(struct op_stretches *stretches)
{
	op_vec_release(stretches);
}

uint64_t op_timeline_covered_ns(const struct op_timeline *timeline)
{
	uint64_t total = 0;
	OP_VEC_EACH(interval, &timeline->intervals)
		total += interval->end_ns - interval->start_ns;
	return total;
}

struct op_error *op_context_drop_ids(struct op_session *session, uint32_t *context)
{
	struct op_context key = session->contexts.items[*context].key;
	const uint32_t ids = op_label_keys_separated_by(OP_SEPARATE_THREAD | OP_SEPARATE_CPU);
	if (!(op_labels_keys(&session->labels, key.labels) & ids))
		return NULL;
	OP_TRY(op_labels_copy(&session->labels, &session->labels, ~ids, &key.labels));
	return op_session_add_context(session, &key, context);
}

/* Choosing the unusual seconds. */

/* Appends to `chosen` as many of the stretches as its allowance of time has room for. */
static struct op_error *allow(const struct op_timeline *timeline, const struct op_stretches *wanted,
			      struct op_stretches *chosen)
{
	uint64_t left_ns = FEWEST_UNUSUAL_NS + op_timeline_covered_ns(timeline) / UNUSUAL_ONE_IN;
	OP_VEC_EACH(each, wanted) {
		struct op_stretch stretch = *each;
		stretch.end_ns = OP_MIN(stretch.end_ns, stretch.start_ns + LONGEST_UNUSUAL_NS);
		const uint64_t cost_ns = OP_MAX(stretch.end_ns - stretch.start_ns, OP_SECOND_NS);
		if (cost_ns > left_ns)
			break;
		left_ns -= cost_ns;
		OP_TRY(op_vec_push(chosen, stretch));
	}
	return NULL;
}

static int compare_most_unusual_first(const void *a, const void *b)
{
	const struct op_unusual *x = a;
	const struct op_unusual *y = b;
	const int order = OP_ORDER(y->excess, x->excess);
	return order ? order : OP_ORDER(x->start_ns, y->start_ns);
}

static struct op_error *choose_unusual(const struct op_session *session,
				       struct op_stretches *chosen)
{
	OP_LOCAL(op_unusuals) found = { 0 };
	OP_LOCAL(op_stretches) wanted = { 0 };
	OP_TRY(op_unusual_find(session, &found));
	op_vec_sort(&found, compare_most_unusual_first);
	OP_VEC_EACH(each, &found)
		OP_TRY(op_vec_push(&wanted,
				   (struct op_stretch){ session->spans.items[each->span].recording,
							each->start_ns, each->end_ns }));
	return allow(&session->timeline, &wanted, chosen);
}

/* Cutting the intervals. */

static bool has_ordinary_samples(const struct op_interval *interval)
{
	return interval->interest == OP_INTEREST_ORDINARY &&
	       interval->thinning != OP_THINNING_NAMES;
}

/* A stretch is widened or narrowed to whole seconds, or to whole steps if they are longer. */
struct cut {
	uint32_t recording;
	uint64_t step_ns;
	uint64_t at_ns;
	uint64_t next_ns; /* the first end of a stretch after at_ns */
};

static bool is_within(struct cut *cut, const struct op_stretches *stretches, bool widened)
{
	bool within = false;
	const uint64_t almost = cut->step_ns - 1;
	OP_VEC_EACH(stretch, stretches) {
		const uint64_t start_ns =
			(stretch->start_ns + (widened ? 0 : almost)) / cut->step_ns * cut->step_ns;
		const uint64_t end_ns =
			(stretch->end_ns + (widened ? almost : 0)) / cut->step_ns * cut->step_ns;
		if (stretch->recording != cut->recording || end_ns <= OP_MAX(start_ns, cut->at_ns))
			continue;
		within |= start_ns <= cut->at_ns;
		cut->next_ns = OP_MIN(cut->next_ns, start_ns <= cut->at_ns ? end_ns : start_ns);
	}
	return within;
}

static struct op_error *cut_intervals(struct op_session *session,
				      const struct op_stretches *unusual,
				      const struct op_stretches *marked)
{
	OP_LOCAL_VEC(struct op_interval_part) parts = { 0 };
	for (uint32_t id = 0; id < session->timeline.intervals.count; id++) {
		const struct op_interval *interval = &session->timeline.intervals.items[id];
		const uint64_t step_ns = interval->step_ns;
		struct cut cut = { session->spans.items[interval->span].recording,
				   OP_SECOND_NS % step_ns ? step_ns : OP_SECOND_NS,
				   interval->start_ns, 0 };
		for (; cut.at_ns < interval->end_ns; cut.at_ns = cut.next_ns) {
			cut.next_ns = interval->end_ns;
			enum op_interest interest = interval->interest;
			if (has_ordinary_samples(interval) && is_within(&cut, marked, false))
				continue;
			if (has_ordinary_samples(interval) && is_within(&cut, unusual, true))
				interest = OP_INTEREST_UNUSUAL;
			OP_TRY(op_vec_push(&parts, (struct op_interval_part){
							   id, interest, cut.at_ns, cut.next_ns }));
		}
	}
	return op_timeline_keep(&session->timeline, parts.items, parts.count);
}

/* Before ordinary seconds lose their samples, sets apart those that should keep them. */
static struct op_error *set_apart_unusual(struct op_session *session,
					  const struct op_stretches *stalls,
					  const struct op_stretches *marked)
{
	bool any = false;
	OP_VEC_EACH(interval, &session->timeline.intervals)
		any |= has_ordinary_samples(interval);
	if (!any)
		return NULL;
	OP_LOCAL(op_stretches) unusual = { 0 };
	OP_TRY(choose_unusual(session, &unusual));
	OP_TRY(allow(&session->timeline, stalls, &unusual));
	return cut_intervals(session, &unusual, marked ? marked : &(struct op_stretches){ 0 });
}

/* Thinning. */

static struct op_error *drop_ids(struct op_session *session,
				 const struct op_thinning_limits *details)
{
	OP_LOCAL(op_ids) plain = { 0 };
	OP_TRY(op_ids_reset(&plain, session->contexts.count));
	OP_VEC_EACH(entry, &session->timeline.entries) {
		if (!details[entry->interval].only_names)
			continue;
		uint32_t *known = &plain.items[entry->context];
		if (*known == OP_NONE) {
			*known = entry->context;
			OP_TRY(op_context_drop_ids(session, known));
		}
		entry->context = *known;
	}
	return NULL;
}

static struct op_error *thin(struct op_session *session, const struct op_stage *stage)
{
	/* Unusual seconds that become like the others can share their steps. */
	OP_VEC_EACH(interval, &session->timeline.intervals)
		if (stage->details[interval->interest].step_ns > OP_SECOND_NS)
			interval->interest = OP_INTEREST_ORDINARY;
	OP_TRY(op_timeline_join(&session->timeline));

	OP_LOCAL_VEC(struct op_thinning_limits) details = { 0 };
	bool any = false;
	OP_VEC_EACH(interval, &session->timeline.intervals) {
		struct op_thinning_limits detail = stage->details[interval->interest];
		/* A daemon's seconds have as many samples as its CPUs call for. */
		if (!detail.only_names && interval->step_ns >= detail.step_ns)
			detail = (struct op_thinning_limits){ 0 };
		any |= detail.step_ns != 0;
		OP_TRY(op_vec_push(&details, detail));
	}
	if (!any)
		return NULL;
	OP_TRY(stage->drops_ids ? drop_ids(session, details.items) : NULL);
	OP_TRY(op_timeline_thin(session, details.items));
	return op_timeline_join(&session->timeline);
}

struct op_error *op_timeline_age(struct op_session *session, unsigned stage,
				 const struct op_stretches *marked)
{
	struct op_timeline *timeline = &session->timeline;
	if (stage == OP_STAGE_RECORDED)
		return NULL;
	if (stage >= OP_STAGE_ONLY_MARKS) {
		struct op_timeline left = { 0 };
		if (stage == OP_STAGE_ONLY_MARKS)
			OP_SWAP(left.marks, timeline->marks);
		op_timeline_release(timeline);
		*timeline = left;
		return NULL;
	}
	OP_LOCAL(op_stretches) stalls = { 0 };
	OP_TRY(op_waits_age(session, &op_stages[stage], &stalls));
	if (op_stages[stage].details[OP_INTEREST_ORDINARY].only_names)
		OP_TRY(set_apart_unusual(session, &stalls, marked));
	return thin(session, &op_stages[stage]);
}
