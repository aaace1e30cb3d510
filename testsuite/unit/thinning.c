/* Thinning, cutting, joining and settling timelines in memory, on seeded ones. */

#include "libop/base/clock.h"
#include "libop/base/random.h"
#include "libop/model/intervals.h"
#include "libop/model/merge.h"
#include "libop/model/thin.h"
#include "testsuite/unit/flushes.h"

#define MS OP_MILLISECOND_NS
#define SECOND OP_SECOND_NS

/* Each event has these contexts, of which the last is idle. A frame's offset is its id. */
enum {
	CONTEXTS = 8,
	IDLE = CONTEXTS - 1,
	LEAVES = 12,
	BY_PERIOD = 1 /* the second event */
};

static uint64_t state;

static uint32_t below(uint32_t bound)
{
	return (uint32_t)(op_random_fraction(&state) * bound);
}

static void begin(struct op_session *session)
{
	uint32_t id;
	char path[] = "/app";
	MUST(op_session_add_recording(session, &(struct op_recording){ 0 }, &id));
	MUST(op_session_add_span(session, &(struct op_span){ 0 }, &id));
	MUST(op_session_add_event(session, &(struct op_event){ .name = "TIMER" }, &id));
	MUST(op_session_add_event(session, &(struct op_event){ .weight = OP_WEIGHT_PERIOD }, &id));
	MUST(op_session_add_image(session,
				  &(struct op_image){ .paths = { &(char *){ path }, 1, 1 } }, &id));
	for (uint32_t i = 0; i < 2 * CONTEXTS; i++) {
		struct op_context context = { .event = i / CONTEXTS };
		const char name[] = { (char)('a' + i % CONTEXTS), 0 };
		const char *mode = i % CONTEXTS == IDLE ? OP_MODE_NAME_IDLE : OP_MODE_NAME_USER;
		MUST(op_labels_add(&session->labels, &context.labels,
				   (struct op_label){ OP_LABEL_COMMAND, 0, name }));
		MUST(op_labels_add(&session->labels, &context.labels,
				   (struct op_label){ OP_LABEL_MODE, 0, mode }));
		MUST(op_session_add_context(session, &context, &id));
	}
	for (uint32_t i = 0; i < LEAVES; i++)
		MUST(op_session_add_frame(session, &(struct op_frame_key){ i, 0, OP_NONE }, &id));
}

/* Adds an interval with those of the seed's samples that fall in it. There are two in each
 * millisecond, and the rarest leaf has periods far longer than the rest. */
static void add_interval(struct op_session *session, uint64_t seed, struct op_interval interval)
{
	const uint32_t id = (uint32_t)session->timeline.intervals.count;
	MUST(op_vec_push(&session->timeline.intervals, interval));
	for (uint64_t ns = interval.start_ns; ns < interval.end_ns; ns += MS / 2) {
		state = op_random_mix(seed * SECOND + ns);
		const uint32_t leaf = below(1 + below(LEAVES));
		const struct op_timed entry = {
			.interval = id,
			.step = op_step_at(&interval, ns),
			.context = below(2) * CONTEXTS + (below(8) ? below(1 + below(IDLE)) : IDLE),
			.leaf = leaf,
			.thread = { 1, 1 + leaf % 3 },
			.kept = 1,
			.tally = { 1, (leaf == LEAVES - 1 ? 100000 : 1000) + below(1000) },
		};
		MUST(op_vec_push(&session->timeline.entries, entry));
	}
}

static struct op_interval fine(uint64_t start_ms, uint64_t end_ms)
{
	return (struct op_interval){ .start_ns = start_ms * MS,
				     .end_ns = end_ms * MS,
				     .step_ns = MS };
}

/* The total of the steps that start in a time; `context` may be OP_NONE for a whole event. */
static struct op_tally total(const struct op_session *session, uint64_t start_ns, uint64_t end_ns,
			     uint32_t event, uint32_t context)
{
	struct op_tally sum = { 0 };
	OP_VEC_EACH(entry, &session->timeline.entries) {
		const struct op_interval *interval =
			&session->timeline.intervals.items[entry->interval];
		const uint64_t ns = op_step_start_ns(interval, entry->step);
		if (ns >= interval->end_ns || entry->kept > entry->tally.samples ||
		    (entry->leaf == OP_NONE) != !entry->kept)
			ck_abort_msg("an entry is malformed");
		if (ns >= start_ns && ns < end_ns &&
		    session->contexts.items[entry->context].key.event == event &&
		    (context == OP_NONE || entry->context == context))
			op_tally_add(&sum, entry->tally);
	}
	return sum;
}

static void expect_same_totals(const struct op_session *a, const struct op_session *b,
			       uint64_t step_ns, uint64_t end_ns, bool by_context)
{
	for (uint64_t ns = 0; ns < end_ns; ns += step_ns)
		for (uint32_t id = 0; id < 2 * CONTEXTS; id += by_context ? 1 : CONTEXTS) {
			const uint32_t context = by_context ? id : OP_NONE;
			const struct op_tally left =
				total(a, ns, ns + step_ns, id / CONTEXTS, context);
			const struct op_tally right =
				total(b, ns, ns + step_ns, id / CONTEXTS, context);
			if (left.samples != right.samples || left.period != right.period)
				ck_abort_msg("context %u differs at %.3f s", id, (double)ns / 1e9);
		}
}

START_TEST(thinning_keeps_each_total_exact_and_is_repeatable)
{
	for (uint64_t seed = 0; seed < 20; seed++) {
		OP_LOCAL(op_session) whole = { 0 };
		OP_LOCAL(op_session) thin = { 0 };
		OP_LOCAL(op_session) again = { 0 };
		struct op_session *const all[] = { &whole, &thin, &again };
		for (size_t i = 0; i < OP_COUNT_OF(all); i++) {
			begin(all[i]);
			add_interval(all[i], seed, fine(30 + seed, 720));
		}
		const struct op_thinning_limits limits = { .step_ns = 100 * MS,
							   .samples = 1 + below(30),
							   .one_in = below(9),
							   .contexts = seed % 2 ? 1 + below(4) : 0,
							   .only_names = seed % 5 == 4 };
		MUST(op_timeline_thin(&thin, &limits));
		MUST(op_timeline_thin(&again, &limits));
		expect_same_totals(&whole, &thin, limits.step_ns, SECOND, !limits.contexts);
		ck_assert_int_eq(thin.timeline.intervals.items->thinning,
				 limits.only_names ? OP_THINNING_NAMES : OP_THINNING_SOME);

		const size_t names = limits.contexts ? limits.contexts + 2 : CONTEXTS;
		ck_assert_uint_le(thin.timeline.entries.count,
				  (size_t)8 * 2 *
					  (names + (limits.only_names ? 0 : limits.samples)));
		ck_assert_uint_eq(thin.timeline.entries.count, again.timeline.entries.count);
		ck_assert(!memcmp(thin.timeline.entries.items, again.timeline.entries.items,
				  thin.timeline.entries.count * sizeof(struct op_timed)));
		OP_VEC_EACH(entry, &thin.timeline.entries)
			if ((entry->leaf == OP_NONE) !=
			    (limits.only_names || entry->context == IDLE ||
			     entry->context == CONTEXTS + IDLE))
				ck_abort_msg("only idle time has no samples");
	}
}
END_TEST

START_TEST(limits_that_are_not_reached_lose_nothing)
{
	OP_LOCAL(op_session) session = { 0 };
	begin(&session);
	add_interval(&session, 1, fine(0, 100));
	MUST(op_timeline_thin(&session, &(struct op_thinning_limits){ .step_ns = 1500 * MS / 1000,
								      .samples = 100,
								      .contexts = 100 }));
	ck_assert_uint_eq(session.timeline.intervals.items->step_ns, MS);
	ck_assert_int_eq(session.timeline.intervals.items->thinning, OP_THINNING_NONE);
	uint32_t kept = 0;
	OP_VEC_EACH(entry, &session.timeline.entries)
		kept += entry->kept;
	ck_assert_uint_eq(kept, 200);
}
END_TEST

static void add_weights(const struct op_session *session, double sign, double sums[2][LEAVES])
{
	OP_VEC_EACH(entry, &session->timeline.entries) {
		const uint32_t event = session->contexts.items[entry->context].key.event;
		if (entry->context != IDLE && entry->context != CONTEXTS + IDLE)
			sums[event][entry->leaf] +=
				sign * (double)(event == BY_PERIOD ? entry->tally.period
								   : entry->tally.samples);
	}
}

/* The mean error of each leaf, over many timelines, is within four standard errors of none. */
START_TEST(estimates_are_unbiased_however_often_they_are_thinned)
{
	enum {
		RUNS = 600
	};
	double sums[2][LEAVES] = { 0 }, squares[2][LEAVES] = { 0 };
	for (uint64_t seed = 0; seed < RUNS; seed++) {
		OP_LOCAL(op_session) session = { 0 };
		double errors[2][LEAVES] = { 0 };
		begin(&session);
		add_interval(&session, seed, fine(0, 200));
		add_weights(&session, -1, errors);
		MUST(op_timeline_thin(&session, &(struct op_thinning_limits){ 100 * MS, 30 }));
		MUST(op_timeline_thin(&session, &(struct op_thinning_limits){ SECOND, 12, 0, 4 }));
		MUST(op_timeline_thin(&session, &(struct op_thinning_limits){ 0, 3, 0, 2 }));
		add_weights(&session, 1, errors);
		for (size_t i = 0; i < (size_t)2 * LEAVES; i++) {
			const double error = errors[i / LEAVES][i % LEAVES];
			sums[i / LEAVES][i % LEAVES] += error;
			squares[i / LEAVES][i % LEAVES] += error * error;
		}
	}
	for (size_t event = 0; event < 2; event++)
		for (size_t leaf = 0; leaf < LEAVES; leaf++) {
			ck_assert_double_gt(squares[event][leaf], 0);
			ck_assert_double_lt(sums[event][leaf] * sums[event][leaf],
					    16 * squares[event][leaf]);
		}
}
END_TEST

START_TEST(a_rare_long_period_outweighs_many_short_ones)
{
	for (uint64_t seed = 0; seed < 20; seed++) {
		OP_LOCAL(op_session) session = { 0 };
		begin(&session);
		add_interval(&session, seed, fine(0, 500));
		const struct op_timed stall = { .context = CONTEXTS,
						.leaf = 5,
						.thread = { 9, 9 },
						.kept = 1,
						.tally = { 1, SECOND } };
		MUST(op_vec_push(&session.timeline.entries, stall));
		MUST(op_timeline_thin(&session, &(struct op_thinning_limits){ SECOND, 10 }));
		uint64_t period = 0;
		OP_VEC_EACH(entry, &session.timeline.entries)
			period += entry->thread.tid == 9 ? entry->tally.period : 0;
		ck_assert_uint_gt(period, SECOND * 85 / 100);
	}
}
END_TEST

/* Adds samples to a step of the first interval. */
static void add_named(struct op_session *session, uint32_t step, const char *command,
		      unsigned thread, uint64_t samples)
{
	char name[32];
	OP_SET_TEXT(name, "%s-%u", command, thread);
	const struct op_label labels[] = { { OP_LABEL_COMMAND, 0, command },
					   { OP_LABEL_THREAD, 0, name },
					   { OP_LABEL_CGROUP, 0, "/build" } };
	struct op_context context = { 0 };
	for (size_t i = 0; i < OP_COUNT_OF(labels); i++)
		MUST(op_labels_add(&session->labels, &context.labels, labels[i]));
	struct op_timed entry = { .step = step, .kept = 1, .tally = { samples, samples } };
	MUST(op_session_add_context(session, &context, &entry.context));
	MUST(op_vec_push(&session->timeline.entries, entry));
}

static uint64_t samples_named(const struct op_session *session, enum op_label_key key,
			      const char *name)
{
	uint64_t samples = 0;
	OP_VEC_EACH(entry, &session->timeline.entries) {
		struct op_label label;
		if (op_labels_find(&session->labels,
				   session->contexts.items[entry->context].key.labels, key,
				   &label) &&
		    !strcmp(label.text, name))
			samples += entry->tally.samples;
	}
	return samples;
}

START_TEST(thread_names_are_given_up_before_commands)
{
	OP_LOCAL(op_session) session = { 0 };
	begin(&session);
	MUST(op_vec_push(&session.timeline.intervals, fine(0, 1)));
	add_named(&session, 0, "java", 0, 500);
	for (unsigned thread = 1; thread <= 40; thread++)
		add_named(&session, 0, "java", thread, 5 + (thread == 7));
	add_named(&session, 0, "cron", 0, 2);
	add_named(&session, 0, "ping", 0, 1);

	MUST(op_timeline_thin(&session, &(struct op_thinning_limits){ .contexts = 5 }));
	ck_assert_uint_eq(session.timeline.entries.count, 5);
	ck_assert_uint_eq(samples_named(&session, OP_LABEL_COMMAND, "java"), 701);
	ck_assert_uint_eq(samples_named(&session, OP_LABEL_THREAD, "java-0"), 500);
	ck_assert_uint_eq(samples_named(&session, OP_LABEL_THREAD, "java-7"), 6);
	ck_assert_uint_eq(samples_named(&session, OP_LABEL_THREAD, OP_NAME_OTHER), 195);
	ck_assert_uint_eq(samples_named(&session, OP_LABEL_THREAD, "ping-0"), 1);
	ck_assert_uint_eq(samples_named(&session, OP_LABEL_CGROUP, "/build"), 704);

	/* A busy thread outlasts the lightest command. */
	MUST(op_timeline_thin(&session, &(struct op_thinning_limits){ .contexts = 3 }));
	ck_assert_uint_eq(samples_named(&session, OP_LABEL_COMMAND, "java"), 701);
	ck_assert_uint_eq(samples_named(&session, OP_LABEL_THREAD, "java-0"), 500);
	ck_assert_uint_eq(samples_named(&session, OP_LABEL_COMMAND, "cron"), 2);
	ck_assert_uint_eq(samples_named(&session, OP_LABEL_COMMAND, OP_NAME_OTHER), 1);
}
END_TEST

/* Thins seconds that each have so many commands, and returns how many of those lost their name. */
static uint64_t commands_lost(uint32_t seconds, unsigned commands, uint64_t *borrowed)
{
	OP_LOCAL(op_session) session = { 0 };
	begin(&session);
	MUST(op_vec_push(&session.timeline.intervals,
			 (struct op_interval){ .end_ns = seconds * SECOND, .step_ns = SECOND }));
	for (uint32_t step = 0; step < seconds; step++)
		for (unsigned i = 0; i < commands; i++)
			add_named(&session, step, (char[]){ (char)('A' + i), 0 }, 0, 1);
	MUST(op_timeline_thin(&session,
			      &(struct op_thinning_limits){ .contexts = 2, .borrowed = borrowed }));
	return samples_named(&session, OP_LABEL_COMMAND, OP_NAME_OTHER);
}

START_TEST(busy_seconds_have_the_room_that_quiet_ones_leave)
{
	uint64_t borrowed = 0;
	ck_assert_uint_eq(commands_lost(600, 14, &borrowed), 0);
	ck_assert_uint_eq(commands_lost(10, 14, &borrowed), 120);
	ck_assert_uint_eq(commands_lost(120, 1, &borrowed), 0);
	ck_assert_uint_eq(commands_lost(11, 14, &borrowed), 12);
	ck_assert_uint_eq(commands_lost(1, 20, &(uint64_t){ 0 }), 4);
}
END_TEST

static void expect_no_overlap(const struct op_timeline *timeline, uint64_t length_ns)
{
	uint64_t sum_ns = 0;
	OP_VEC_EACH(a, &timeline->intervals) {
		sum_ns += a->end_ns - a->start_ns;
		for (const struct op_interval *b = timeline->intervals.items; b < a; b++)
			if (a->start_ns < b->end_ns && b->start_ns < a->end_ns)
				ck_abort_msg("two intervals overlap");
	}
	ck_assert_uint_eq(sum_ns, length_ns);
}

/* Thinned intervals cover the time, and fine ones, some of which cut a step, lie over them. */
START_TEST(settling_counts_each_sample_once_and_prefers_detail)
{
	for (uint64_t seed = 0; seed < 40; seed++) {
		OP_LOCAL(op_session) whole = { 0 };
		OP_LOCAL(op_session) session = { 0 };
		begin(&whole);
		begin(&session);
		add_interval(&whole, seed, fine(0, 600));
		const uint64_t cut_ms = 1 + below(598);
		add_interval(&session, seed, fine(0, cut_ms));
		add_interval(&session, seed, fine(cut_ms, 600));
		const struct op_thinning_limits coarse[] = { { 50 * MS, 5 }, { 50 * MS, 5 } };
		MUST(op_timeline_thin(&session, coarse));
		bool is_fine[600] = { 0 };
		for (uint64_t i = 0; i < 4; i++) {
			state = seed * 4 + i;
			const uint64_t start_ms = below(450);
			const uint64_t end_ms = start_ms + 1 + below(150);
			add_interval(&session, seed, fine(start_ms, end_ms));
			memset(is_fine + start_ms, true, end_ms - start_ms);
		}

		MUST(op_timeline_settle(&session));
		expect_no_overlap(&session.timeline, 600 * MS);
		expect_same_totals(&whole, &session, 50 * MS, 600 * MS, true);
		OP_VEC_EACH(interval, &session.timeline.intervals)
			for (uint32_t step = 0; interval->thinning &&
						op_step_start_ns(interval, step) < interval->end_ns;
			     step++) {
				const uint64_t first = op_step_start_ns(interval, step) / MS;
				if (!memchr(is_fine + first, false,
					    op_step_end_ns(interval, step) / MS - first))
					ck_abort_msg("a thinned step was kept over every one of "
						     "its samples");
			}
	}
}
END_TEST

START_TEST(cutting_and_joining_move_no_sample)
{
	OP_LOCAL(op_session) whole = { 0 };
	OP_LOCAL(op_session) session = { 0 };
	struct op_interval interval = fine(15, 395);
	interval.step_ns = 10 * MS;
	begin(&whole);
	begin(&session);
	add_interval(&whole, 1, interval);
	add_interval(&session, 1, interval);
	MUST(op_timeline_raise_interest(&session, 0, 101 * MS, 151 * MS, OP_INTEREST_MARKED));
	MUST(op_timeline_raise_interest(&session, 1, 0, SECOND, OP_INTEREST_MARKED));
	ck_assert_uint_eq(session.timeline.intervals.count, 3);
	const struct op_interval *marked = &session.timeline.intervals.items[1];
	ck_assert(marked->start_ns == 100 * MS && marked->end_ns == 160 * MS &&
		  marked->interest == OP_INTEREST_MARKED);
	expect_same_totals(&whole, &session, 10 * MS, 400 * MS, true);

	MUST(op_timeline_raise_interest(&session, 0, 0, SECOND, OP_INTEREST_MARKED));
	MUST(op_timeline_join(&session.timeline));
	ck_assert_uint_eq(session.timeline.intervals.count, 1);
	expect_no_overlap(&session.timeline, 380 * MS);
	expect_same_totals(&whole, &session, 10 * MS, 400 * MS, true);
}
END_TEST

START_TEST(merged_copies_of_marks_and_waits_settle_to_the_latest)
{
	OP_LOCAL(op_session) sum = { 0 };
	for (uint64_t flush = 1; flush <= 3; flush++) {
		OP_LOCAL(op_session) part = { 0 };
		begin(&part);
		op_session_number_span(&part, 0, flush, flush);
		char text[] = "slow";
		const struct op_party nobody = { { OP_NONE, OP_NONE }, OP_NONE, OP_NONE };
		const struct op_wait wait = { .waiter = { { 1, 2 }, 3, 4 },
					      .waker = { { 5, 6 }, 1, 7 },
					      .cpu_holder = nobody,
					      .flags = flush == 2 ? 0 : OP_WAIT_UNENDED,
					      .start_ns = flush == 3 ? 2 * MS : MS,
					      .end_ns = flush * SECOND };
		MUST(op_vec_push(&part.timeline.waits, wait));
		MUST(op_timeline_add_mark(&part.timeline, (struct op_mark){ 0, flush / 2, text }));
		MUST(op_session_add(&sum, &part));
	}
	MUST(op_timeline_settle(&sum));
	ck_assert(sum.timeline.marks.count == 2 && sum.timeline.waits.count == 2);
	const struct op_wait *ended = sum.timeline.waits.items;
	ck_assert(ended->end_ns == 2 * SECOND && !ended->flags &&
		  ended->cpu_holder.context == OP_NONE);
	ck_assert_uint_eq(sum.contexts.items[ended->waker.context].key.span, 1);
	ck_assert_uint_eq(sum.frames.items[ended->waiter.leaf].key.offset, 4);
	ck_assert_uint_eq(sum.frames.items[ended->waker.leaf].key.offset, 7);
}
END_TEST

UNIT_TESTS(thinning_keeps_each_total_exact_and_is_repeatable,
	   limits_that_are_not_reached_lose_nothing,
	   estimates_are_unbiased_however_often_they_are_thinned,
	   a_rare_long_period_outweighs_many_short_ones, thread_names_are_given_up_before_commands,
	   busy_seconds_have_the_room_that_quiet_ones_leave,
	   settling_counts_each_sample_once_and_prefers_detail, cutting_and_joining_move_no_sample,
	   merged_copies_of_marks_and_waits_settle_to_the_latest)
