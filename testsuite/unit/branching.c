/* Which source --branches chooses, and what bursts may spend. */
#include "daemon/recorder/pipeline.h"
#include "daemon/source/bursts/budget.h"
#include "libop/base/clock.h"
#include "testsuite/unit/fake_kernel.h"
#include "testsuite/unit/unit.h"

/* Of the whole system, for which emulation is always refused. */
static struct op_error *try_source(enum op_branch_source source, bool has_branch_stacks,
				   uint64_t *branch_sample_type)
{
	const struct op_recorder_config config = {
		.program = "operf",
		.request.kernel = fake_board(0x41, 0xd03, FAKE_PMU_WORKS),
		.request.branches = source,
		.request.branch_overhead_percent = 5,
	};
	fake.branch_stacks = has_branch_stacks;
	OP_SCOPED(op_pipeline) pipeline = NULL;
	OP_TRY(op_pipeline_open(&config, &pipeline));
	OP_LOCAL(op_session) flush = { 0 };
	OP_TRY(op_pipeline_cut(pipeline, &(struct op_span){ 0 }, &flush));
	ck_assert_uint_eq(flush.events.count, 1); /* and none for bursts */
	*branch_sample_type = fake_sampling_attr(0)->branch_sample_type;
	return NULL;
}

START_TEST(auto_takes_the_branch_stack_where_there_is_one)
{
	uint64_t type = 0;
	ck_ok(try_source(OP_BRANCHES_AUTO, true, &type));
	ck_assert(type & OP_PERF_BRANCH_ANY);
}
END_TEST

START_TEST(auto_turns_to_emulation_where_there_is_none)
{
	uint64_t type = 0;
	OP_SCOPED(op_error) err = try_source(OP_BRANCHES_AUTO, false, &type);
	ck_assert(err && strstr(err->cause, "by emulation"));
}
END_TEST

START_TEST(hardware_is_never_swapped_for_emulation)
{
	uint64_t type = 0;
	OP_SCOPED(op_error) err = try_source(OP_BRANCHES_HARDWARE, false, &type);
	ck_assert(err && err->errnum == OP_SAMPLER_NO_BRANCH_STACKS);
}
END_TEST

static void run_for(struct op_burst_budget *budget, uint64_t ms)
{
	const struct op_record record = {
		.pid = 2, .sample = { .mode = OP_MODE_USER, .period = ms * OP_MILLISECOND_NS }
	};
	op_burst_budget_observe(budget, &record, &(struct op_event){ .unit = OP_UNIT_NANOSECONDS });
}

START_TEST(a_burst_is_paid_for_before_the_next_and_savings_are_capped)
{
	OP_LOCAL(op_burst_budget) budget = { .percent = 5 };
	op_burst_budget_spend(&budget, 2 * OP_MILLISECOND_NS);
	run_for(&budget, 30);
	ck_assert_uint_eq(op_burst_budget_wait_ns(&budget, true), 10 * OP_MILLISECOND_NS);
	run_for(&budget, 100000);
	ck_assert_uint_eq(op_burst_budget_wait_ns(&budget, true), 0);
	op_burst_budget_spend(&budget, 310 * OP_MILLISECOND_NS);
	ck_assert_uint_gt(op_burst_budget_wait_ns(&budget, true), 0);
}
END_TEST

START_TEST(a_new_process_waits_for_savings_which_are_then_all_spent)
{
	OP_LOCAL(op_burst_budget) budget = { .percent = 10 };
	op_burst_budget_spend(&budget, 50 * OP_MILLISECOND_NS);
	run_for(&budget, 500);
	ck_assert_uint_eq(op_burst_budget_wait_ns(&budget, true), 0);
	ck_assert_uint_eq(op_burst_budget_wait_ns(&budget, false), 100 * OP_MILLISECOND_NS);
	run_for(&budget, 100);
	for (int burst = 0; burst < 3; burst++) {
		ck_assert_uint_eq(op_burst_budget_wait_ns(&budget, false), 0);
		op_burst_budget_spend(&budget, 4 * OP_MILLISECOND_NS);
	}
	ck_assert_uint_gt(op_burst_budget_wait_ns(&budget, false), 0);
}
END_TEST

START_TEST(under_a_counter_the_process_clock_tells_the_time)
{
	OP_LOCAL(op_burst_budget) budget = { .percent = 5 };
	const struct op_record record = { .pid = (uint32_t)getpid(), .sample.period = 1 };
	for (int look = 0; look < 2; look++) {
		const uint64_t end_ns =
			op_clock_ns(CLOCK_PROCESS_CPUTIME_ID) + 5 * OP_MILLISECOND_NS;
		while (op_clock_ns(CLOCK_PROCESS_CPUTIME_ID) < end_ns)
			;
		op_burst_budget_observe(&budget, &record,
					&(struct op_event){ .unit = OP_UNIT_CYCLES });
		op_burst_budget_read_clocks(&budget);
	}
	ck_assert_uint_ge(budget.earned_ns, 5 * OP_MILLISECOND_NS);
	ck_assert_uint_le(budget.earned_ns, op_clock_ns(CLOCK_PROCESS_CPUTIME_ID));
}
END_TEST

/* Ten seconds with a burst every `gap_ms`, whose claims take turns. Adds up what each kind got. */
static void run_phase(struct op_burst_budget *budget, uint64_t gap_ms, const double claims[2],
		      double seconds[2])
{
	for (uint64_t burst = 0; burst < 10000 / gap_ms; burst++) {
		run_for(budget, gap_ms);
		seconds[burst % 2] += op_burst_budget_claim_ns(budget, claims[burst % 2]) / 1e9;
	}
}

START_TEST(phases_of_equal_length_weigh_the_same_whatever_their_bursts)
{
	OP_LOCAL(op_burst_budget) budget = { .percent = 5 };
	double dear[2] = { 0 };
	double cheap[2] = { 0 };
	run_phase(&budget, 200, (double[]){ 1, 1 }, dear);
	run_phase(&budget, 10, (double[]){ 16, 16 }, cheap);
	ck_assert_double_eq_tol(dear[0] + dear[1], 10, 0.7);
	ck_assert_double_eq_tol(cheap[0] + cheap[1], 10, 0.7);
}
END_TEST

START_TEST(bursts_of_one_phase_share_its_time_by_their_claims)
{
	OP_LOCAL(op_burst_budget) budget = { .percent = 5 };
	double seconds[2] = { 0 };
	run_phase(&budget, 10, (double[]){ 1, 4 }, seconds);
	ck_assert_double_eq_tol(seconds[0], 2, 0.5);
	ck_assert_double_eq_tol(seconds[0] + seconds[1], 10, 0.1);
}
END_TEST

START_TEST(no_burst_stands_for_the_kernel_or_for_a_thread_that_gives_none)
{
	OP_LOCAL(op_burst_budget) budget = { .percent = 5 };
	run_for(&budget, 500);
	op_burst_budget_forfeit(&budget);
	const struct op_record kernel = {
		.pid = 2, .sample = { .mode = OP_MODE_KERNEL, .period = OP_SECOND_NS }
	};
	op_burst_budget_observe(&budget, &kernel,
				&(struct op_event){ .unit = OP_UNIT_NANOSECONDS });
	run_for(&budget, 30);
	ck_assert_double_eq_tol(op_burst_budget_claim_ns(&budget, 1), 30e6, 1);
}
END_TEST

UNIT_TESTS(auto_takes_the_branch_stack_where_there_is_one,
	   auto_turns_to_emulation_where_there_is_none, hardware_is_never_swapped_for_emulation,
	   a_burst_is_paid_for_before_the_next_and_savings_are_capped,
	   a_new_process_waits_for_savings_which_are_then_all_spent,
	   under_a_counter_the_process_clock_tells_the_time,
	   phases_of_equal_length_weigh_the_same_whatever_their_bursts,
	   bursts_of_one_phase_share_its_time_by_their_claims,
	   no_burst_stands_for_the_kernel_or_for_a_thread_that_gives_none)
