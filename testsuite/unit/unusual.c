/* Which seconds stand out, in made-up timelines that are thinned as a daemon's are. */
#include "libop/model/unusual.h"

#include "libop/base/clock.h"
#include "libop/model/work.h"
#include "testsuite/unit/unit.h"

enum {
	KEPT = 20, /* samples for each second that a CPU is busy */
	RATE = 1000,
	START_S = 1000,
};

static struct op_session session;
static struct op_unusuals found;
static unsigned seed = 1;

static void add_interval(unsigned from_s, unsigned to_s, unsigned step_s, enum op_thinning thinning)
{
	if (!session.spans.count) {
		const struct op_event event = { .name = "TIMER", .unit = OP_UNIT_NANOSECONDS };
		uint32_t id;
		ck_ok(op_session_add_recording(&session, &(struct op_recording){ 0 }, &id));
		ck_ok(op_session_add_span(&session, &(struct op_span){ 0 }, &id));
		ck_ok(op_session_add_event(&session, &event, &id));
	}
	const struct op_interval interval = { .thinning = thinning,
					      .start_ns = (START_S + from_s) * OP_SECOND_NS,
					      .end_ns = (START_S + to_s) * OP_SECOND_NS,
					      .step_ns = step_s * OP_SECOND_NS };
	ck_ok(op_vec_push(&session.timeline.intervals, interval));
}

/* In the last interval, at random among so many functions from the first. */
static void run(unsigned step, const char *command, double cpus, unsigned first, unsigned functions)
{
	const uint32_t id = (uint32_t)session.timeline.intervals.count - 1;
	const struct op_interval *interval = &session.timeline.intervals.items[id];
	struct op_context context = { .application = OP_NONE };
	const uint32_t key = strcmp(command, OP_MODE_NAME_IDLE) ? OP_LABEL_COMMAND : OP_LABEL_MODE;
	ck_ok(op_labels_add(&session.labels, &context.labels,
			    (struct op_label){ key, 0, command }));
	const bool has_code = interval->thinning != OP_THINNING_NAMES;
	const unsigned entries = has_code ? OP_MAX((unsigned)(cpus * KEPT), 1) : 1;
	const uint64_t samples = (uint64_t)(cpus * RATE * (interval->step_ns / 1e9) / entries);
	struct op_timed entry = { .interval = id,
				  .step = step,
				  .leaf = OP_NONE,
				  .kept = has_code,
				  .tally = { samples, samples * OP_SECOND_NS / RATE } };
	ck_ok(op_session_add_context(&session, &context, &entry.context));
	struct op_error *err = NULL;
	for (unsigned i = 0; i < entries && !err; i++) {
		const struct op_frame_key frame = { 256 * (first + rand_r(&seed) % functions), 0,
						    OP_NONE };
		err = has_code ? op_session_add_frame(&session, &frame, &entry.leaf) : NULL;
		err = err ? err : op_vec_push(&session.timeline.entries, entry);
	}
	ck_ok(err);
}

static void expect_nothing(void)
{
	ck_ok(op_unusual_find(&session, &found));
	ck_assert_uint_eq(found.count, 0);
}

static void expect_only(unsigned from_s, unsigned to_s)
{
	ck_ok(op_unusual_find(&session, &found));
	ck_assert_uint_eq(found.count, 1);
	ck_assert_uint_eq(found.items->start_ns, (START_S + from_s) * OP_SECOND_NS);
	ck_assert_uint_eq(found.items->end_ns, (START_S + to_s) * OP_SECOND_NS);
}

START_TEST(an_hour_of_steady_load_has_nothing)
{
	add_interval(0, 3600, 1, OP_THINNING_SOME);
	for (unsigned s = 0; s < 3600; s++)
		run(s, "server", 0.9 + rand_r(&seed) % 100 / 1000.0, 0, 12);
	expect_nothing();
}
END_TEST

START_TEST(a_load_that_always_varies_has_nothing)
{
	add_interval(0, 900, 1, OP_THINNING_SOME);
	for (unsigned s = 0; s < 900; s++)
		run(s, "server", rand_r(&seed) % 100 / 50.0, 0, 5);
	expect_nothing();
}
END_TEST

START_TEST(an_idle_machine_has_nothing)
{
	add_interval(0, 60, 1, OP_THINNING_SOME);
	for (unsigned s = 0; s < 60; s++) {
		run(s, "idle", s == 20 ? 2 : 0.1, 0, 1); /* a timer is throttled on an idle CPU */
		run(s, "oprofiled", s ? 0.005 : 0.9, 2, 1);
		run(s, "cron", s == 30 ? 0.1 : 0.002, 1, 1);
	}
	expect_nothing();
}
END_TEST

START_TEST(a_spike_stands_out_from_a_load_that_comes_back)
{
	add_interval(0, 600, 1, OP_THINNING_SOME);
	for (unsigned s = 0; s < 600; s++) {
		run(s, "server", 0.3, 0, 5);
		if (s % 10 == 3)
			run(s, "poller", 0.6, 5, 1);
		if (s % 60 < 4)
			run(s, "cron", 1, 6, 1);
		if (s == 316 || s == 317)
			run(s, "backup", 0.7, 7, 1);
	}
	expect_only(316, 318);
}
END_TEST

START_TEST(more_of_the_same_work_stands_out)
{
	add_interval(0, 12, 1, OP_THINNING_SOME);
	for (unsigned s = 0; s < 12; s++)
		run(s, "server", s == 7 || s == 8 ? 1 : 0.4, 0, 30);
	expect_only(7, 9);
	ck_assert_double_eq_tol(found.items->excess, 1.2, 0.01);
}
END_TEST

START_TEST(a_new_command_stands_out_on_a_saturated_machine)
{
	add_interval(0, 60, 1, OP_THINNING_SOME);
	for (unsigned s = 0; s < 60; s++) {
		const bool spike = s == 40 || s == 41;
		run(s, "server", spike ? 0.5 : 1, 0, 5);
		if (spike)
			run(s, "twin", 0.5, 0, 5);
	}
	expect_only(40, 42);
}
END_TEST

START_TEST(a_new_function_stands_out_in_a_saturated_thread)
{
	add_interval(0, 60, 1, OP_THINNING_SOME);
	for (unsigned s = 0; s < 60; s++)
		run(s, "server", 1, s == 40 || s == 41 ? 9 : 0, s == 40 || s == 41 ? 1 : 5);
	expect_only(40, 42);
}
END_TEST

START_TEST(kept_seconds_stand_out_from_aged_ones)
{
	add_interval(200, 800, 200, OP_THINNING_NAMES);
	for (unsigned step = 0; step < 3; step++)
		run(step, "server", 0.5, 0, 5);
	add_interval(800, 808, 1, OP_THINNING_SOME); /* more slots than the aged ones */
	for (unsigned s = 0; s < 8; s++)
		run(s, "server", 1, 0, 5);
	expect_only(800, 808);
}
END_TEST

START_TEST(a_spike_is_found_in_an_interval_of_centuries)
{
	add_interval(0, 4000000000, 1, OP_THINNING_SOME);
	run(3000000000, "server", 1, 0, 1);
	expect_only(3000000000, 3000000001);
}
END_TEST

START_TEST(a_month_in_suspend_takes_no_memory)
{
	const unsigned month_s = 30 * 86400;
	add_interval(0, month_s, 1, OP_THINNING_SOME);
	run(0, "server", 1, 0, 1);
	run(month_s - 1, "server", 1, 0, 1);
	OP_LOCAL(op_work_series) series = { 0 };
	ck_ok(op_work_series_build(&session, 0, NULL, &series));
	ck_assert_uint_lt(series.slots.count, 1000);
	ck_assert_uint_eq(series.work.items[1].slot, series.slots.count - 1);
}
END_TEST

UNIT_TESTS(an_hour_of_steady_load_has_nothing, a_load_that_always_varies_has_nothing,
	   an_idle_machine_has_nothing, a_spike_stands_out_from_a_load_that_comes_back,
	   more_of_the_same_work_stands_out, a_new_command_stands_out_on_a_saturated_machine,
	   a_new_function_stands_out_in_a_saturated_thread, kept_seconds_stand_out_from_aged_ones,
	   a_spike_is_found_in_an_interval_of_centuries, a_month_in_suspend_takes_no_memory)
