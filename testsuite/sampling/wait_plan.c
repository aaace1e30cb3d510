/* The choice of what to give up in a storm of switches, and the reading of tracepoints' formats. */
#include "daemon/source/waits/plan.h"
#include "libop/kernel/trace_format.h"
#include "testsuite/unit/unit.h"

static const struct op_wait_costs costs = {
	.times_ns = 1000, .stack_ns = 3000, .filter_ns = 100, .listed_ns = 5
};

#define ONE_PERCENT_NS 1e7

/* Two threads that switch so often in all, beside others that wait 500 times a second. */
static struct op_wait_load storm(double rate)
{
	return (struct op_wait_load){ .switches = rate + 1000,
				      .other_waits = 500,
				      .busy_count = 2,
				      .busy_waits = { rate / 2, rate / 2 } };
}

static struct op_wait_allowance only(double allowed_ns)
{
	return (struct op_wait_allowance){ allowed_ns, allowed_ns };
}

static void expect_plan(struct op_wait_load load, enum op_wait_detail others, size_t polled,
			size_t listed)
{
	const struct op_wait_plan plan =
		op_wait_plan_choose(OP_DETAIL_STACKS, &load, &costs, only(ONE_PERCENT_NS));
	ck_assert_int_eq(plan.others, others);
	ck_assert_uint_eq(plan.polled, polled);
	ck_assert_uint_eq(plan.listed, listed);
}

START_TEST(the_busiest_threads_are_given_up_first)
{
	expect_plan(storm(1500), OP_DETAIL_STACKS, 0, 0);
	expect_plan(storm(3000), OP_DETAIL_STACKS, 0, 1);
	expect_plan(storm(7000), OP_DETAIL_STACKS, 0, 2);
	expect_plan(storm(50000), OP_DETAIL_STACKS, 2, 2);
	expect_plan(storm(80000), OP_DETAIL_TIMES, 2, 2);
	expect_plan(storm(200000), OP_DETAIL_POLLED, 0, 0);
}
END_TEST

START_TEST(without_filters_all_threads_step_down_together)
{
	expect_plan((struct op_wait_load){ .other_waits = 2000 }, OP_DETAIL_STACKS, 0, 0);
	expect_plan((struct op_wait_load){ .other_waits = 9000 }, OP_DETAIL_TIMES, 0, 0);
	expect_plan((struct op_wait_load){ .other_waits = 11000 }, OP_DETAIL_POLLED, 0, 0);
}
END_TEST

START_TEST(no_thread_is_polled_to_pay_for_the_stacks_of_others)
{
	struct op_wait_load load = storm(7000);
	load.other_waits = 1500;
	expect_plan(load, OP_DETAIL_TIMES, 0, 0);
	load.busy_outsiders = 2;
	expect_plan(load, OP_DETAIL_STACKS, 2, 2);
}
END_TEST

START_TEST(a_quiet_target_keeps_its_stacks_on_a_busy_machine)
{
	struct op_wait_costs chained = costs;
	chained.chain_ns = 500;
	struct op_wait_load load = { .other_waits = 100, .stacks_of_target = true };
	for (int rate = 4000; rate <= 8000; rate += 4000) {
		load.outside_waits = rate;
		const struct op_wait_plan plan = op_wait_plan_choose(
			OP_DETAIL_STACKS, &load, &chained, only(ONE_PERCENT_NS));
		ck_assert_int_eq(plan.others, OP_DETAIL_STACKS);
		ck_assert(plan.without_chains == (rate == 8000));
	}
}
END_TEST

START_TEST(saved_credit_puts_off_polling_but_buys_no_stacks)
{
	const struct op_wait_allowance allowed = { ONE_PERCENT_NS, 2 * ONE_PERCENT_NS };
	for (int rate = 4000; rate <= 16000; rate *= 2) {
		const struct op_wait_load load = { .other_waits = rate };
		ck_assert_int_eq(
			op_wait_plan_choose(OP_DETAIL_STACKS, &load, &costs, allowed).others,
			OP_DETAIL_TIMES);
	}
}
END_TEST

START_TEST(one_slow_read_hardly_raises_the_cost_of_a_record)
{
	ck_assert(op_wait_reading_cost_ns(500, 2e7, 1000) < 1000);
	ck_assert(op_wait_reading_cost_ns(500, 2e6, 10) < 501);
	ck_assert(op_wait_reading_cost_ns(5000, 5e5, 1000) < 501);
	double estimate_ns = 500;
	for (int review = 0; review < 10; review++)
		estimate_ns = op_wait_reading_cost_ns(estimate_ns, 2e6, 1000);
	ck_assert(estimate_ns > 1999 && estimate_ns < 2001);
}
END_TEST

START_TEST(any_plan_is_affordable_and_more_budget_never_gives_less)
{
	unsigned seed = 1;
	for (int round = 0; round < 500; round++) {
		struct op_wait_load load = { .other_waits = rand_r(&seed) % 5000,
					     .busy_count = (size_t)rand_r(&seed) %
							   (OP_MOST_LISTED_THREADS + 1) };
		load.switches = load.other_waits;
		for (size_t i = 0; i < load.busy_count; i++)
			load.switches += load.busy_waits[i] = rand_r(&seed) % (20000 >> i / 3);
		const enum op_wait_detail best = rand_r(&seed) % 2;
		enum op_wait_detail before = OP_DETAIL_POLLED;
		size_t polled_before = SIZE_MAX;
		for (unsigned percent = 1; percent <= 64; percent *= 2) {
			const double allowed_ns = percent * ONE_PERCENT_NS;
			const struct op_wait_plan plan =
				op_wait_plan_choose(best, &load, &costs, only(allowed_ns));
			ck_assert(op_wait_plan_cost_ns(plan, &load, &costs) <= allowed_ns);
			ck_assert(plan.polled <= plan.listed && plan.listed <= load.busy_count);
			ck_assert(plan.others >= best);
			const size_t polled =
				plan.others == OP_DETAIL_POLLED ? SIZE_MAX : plan.polled;
			ck_assert(polled < polled_before ||
				  (polled == polled_before && plan.others <= before));
			polled_before = polled;
			before = plan.others;
		}
	}
}
END_TEST

START_TEST(fields_are_found_by_their_whole_names)
{
	const char *format = "name: sched_waking\nID: 358\nformat:\n"
			     "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"
			     "\tfield:char comm[16];\toffset:8;\tsize:16;\tsigned:0;\n"
			     "\tfield:pid_t pid;\toffset:24;\tsize:4;\tsigned:1;\n";
	uint64_t id;
	struct op_trace_field field;
	ck_assert(op_trace_format_id(format, &id));
	ck_assert_uint_eq(id, 358);
	ck_assert(!op_trace_format_field(format, "comm[16]", &field));
	ck_assert(!op_trace_format_field(format, "prio", &field));
	ck_assert(op_trace_format_field(format, "pid", &field));

	const uint8_t raw[28] = { [26] = 1, [27] = 2 };
	ck_assert_uint_eq(op_trace_field_read(field, op_cursor_over(raw, sizeof raw, true)), 258);
	ck_assert_uint_eq(op_trace_field_read(field, op_cursor_over(raw, sizeof raw - 1, true)), 0);
}
END_TEST

UNIT_TESTS(the_busiest_threads_are_given_up_first, without_filters_all_threads_step_down_together,
	   no_thread_is_polled_to_pay_for_the_stacks_of_others,
	   a_quiet_target_keeps_its_stacks_on_a_busy_machine,
	   saved_credit_puts_off_polling_but_buys_no_stacks,
	   one_slow_read_hardly_raises_the_cost_of_a_record,
	   any_plan_is_affordable_and_more_budget_never_gives_less,
	   fields_are_found_by_their_whole_names)
