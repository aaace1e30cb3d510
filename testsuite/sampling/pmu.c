/* What real PMUs do, on the scripted kernel: rates, throttling, lost state, precision and guests.
 */
#include "libop/events/spec.h"
#include "testsuite/unit/fake_board.h"

#define PMU "/sys/bus/event_source/devices/"

enum {
	HOT = 0x1000,
	COLD = 0x2000,
	TARGET = 500
};

static void run_and_look(struct collector *c, uint64_t ip, uint64_t ms)
{
	RUN(.tid = TARGET, .ip = ip, .ms = ms);
	ck_ok(collector_monitor(c));
}

START_TEST(the_default_rate_is_about_a_kilohertz_at_any_speed_and_never_round)
{
	for (uint32_t khz = 50000; khz < 6000000; khz += khz / 37) {
		const uint64_t count = op_spec_cycles_count(khz, &(struct op_spec_rules){ 0 });
		ck_near(khz * UINT64_C(1000) / count, 1000, 170);
		for (uint64_t factor = 2; factor < 100; factor++)
			ck_assert(count % factor);
	}
}
END_TEST

START_TEST(the_speed_is_read_or_else_measured)
{
	const struct op_perf_kernel *board = A53(WORKS);
	{
		ON(board);
		ck_ok(collector_start(&c, ""));
		run_and_look(&c, HOT, 1000);
		ck_near(SAMPLES(&c, 0), 1000, 170);
	}
	fake_write_file("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq", "4000000\n");
	ON(board);
	ck_ok(collector_start(&c, ""));
	ck_near(collector_newest_event(&c)->count, 4000000, 700000);
}
END_TEST

START_TEST(a_throttled_event_backs_off_and_keeps_its_count_and_totals)
{
	ON(A53(WORKS));
	ck_ok(collector_start(&c, "CPU_CYCLES:100000"));
	ck_assert_uint_eq(fake_sampling_attr(0)->sample_period, 100000);
	fake.max_rate_hz = 2000;
	fake_write_file("/proc/sys/kernel/perf_event_max_sample_rate", "2000\n");
	run_and_look(&c, COLD, 100);
	const uint64_t throttles = collector_ledger(&c, OP_LEDGER_THROTTLES);
	ck_assert_uint_gt(throttles, 0);

	/* Work that follows the tick, against work that precedes it. */
	for (int tick = 0; tick < 250; tick++) {
		RUN(.tid = TARGET, .ip = HOT, .ms = 1);
		RUN(.tid = TARGET, .ip = HOT + 1, .ms = 3);
	}
	ck_ok(collector_monitor(&c));
	ck_assert_uint_eq(collector_ledger(&c, OP_LEDGER_THROTTLES), throttles);
	ck_near(SAMPLES(&c, .ip = HOT), 2500, 100);
	ck_near(SAMPLES(&c, .ip = HOT + 1), 7500, 100);
	ck_assert_uint_eq(collector_tally(&c, (struct sample_filter){ 0 }).period,
			  SAMPLES(&c, 0) * 100000);
	ck_assert_uint_eq(op_sampler_event_count(c.sampler), 1);
	ck_assert_uint_eq(collector_newest_event(&c)->count, 100000);
	ck_assert(collector_noted(&c, "totals hold") && !collector_noted(&c, "sysctl"));
}
END_TEST

START_TEST(a_rate_that_would_be_throttled_starts_slower)
{
	ON(A53(WORKS));
	fake.max_rate_hz = 2000;
	fake_write_file("/proc/sys/kernel/perf_event_max_sample_rate", "2000\n");
	ck_ok(collector_start(&c, "CPU_CYCLES:100000"));
	run_and_look(&c, HOT, 500);
	ck_assert_uint_eq(collector_ledger(&c, OP_LEDGER_THROTTLES), 0);
	ck_near(SAMPLES(&c, 0), 5000, 10);
}
END_TEST

START_TEST(a_counter_throttled_in_pid_0_has_lost_real_work)
{
	ON(A53(WORKS));
	ck_ok(collector_start(&c, "CPU_CYCLES:100000"));
	fake_throttle(1, 0);
	ck_ok(collector_monitor(&c));
	ck_assert_uint_eq(c.ledger[0][OP_LEDGER_THROTTLES], 1);
	ck_assert_uint_eq(c.recording.notes.count, 0);
	ck_assert_uint_eq(fake_sampling_attr(1)->sample_period, 100000); /* once is no reason */
}
END_TEST

START_TEST(a_counter_that_stops_after_working_is_reopened_each_time)
{
	ON(A9(WORKS));
	ck_ok(collector_start(&c, "CPU_CYCLES:1000000"));
	for (uint64_t round = 1; round <= 5; round++) {
		run_and_look(&c, HOT, 100);
		ck_assert_uint_eq(SAMPLES(&c, 0), 100 * round);
		fake_lose_pmu_state(0);
		run_and_look(&c, COLD, 250);
		run_and_look(&c, COLD, 250);
		ck_assert_uint_eq(c.ledger[0][OP_LEDGER_GAPS], round);
	}
	ck_assert_uint_eq(op_sampler_event_count(c.sampler), 1);
}
END_TEST

START_TEST(a_counter_that_stays_dead_gives_way_to_the_timer)
{
	ON(A9(WORKS));
	ck_ok(collector_start(&c, ""));
	run_and_look(&c, HOT, 100);
	fake.pmu[0] = FAKE_PMU_DEAD;
	for (int i = 0; i < 6; i++)
		run_and_look(&c, COLD, 250);
	ck_assert_str_eq(collector_newest_event(&c)->name, "TIMER");
}
END_TEST

START_TEST(an_event_that_may_only_be_rare_is_restarted_without_alarm)
{
	ON(A53(WORKS));
	ck_ok(collector_start(&c, "INST_RETIRED:1000000"));
	run_and_look(&c, HOT, 100);
	fake_lose_pmu_state(0);
	run_and_look(&c, COLD, 250);
	run_and_look(&c, COLD, 250);
	run_and_look(&c, HOT, 100);
	ck_assert_uint_eq(SAMPLES(&c, .ip = HOT), 200);
	ck_assert_uint_eq(c.recording.notes.count, 0);
}
END_TEST

START_TEST(every_counter_is_reopened_after_a_suspend)
{
	ON(A53(WORKS));
	ck_ok(collector_start(&c, "INST_RETIRED:1000000:0:0:1"));
	fake_suspend(5000);
	ck_ok(collector_monitor(&c));
	run_and_look(&c, HOT, 100);
	ck_assert_uint_eq(SAMPLES(&c, 0), 100);
}
END_TEST

START_TEST(branch_records_come_at_a_rate_that_rings_can_take)
{
	ON(A53(WORKS), .branches = OP_BRANCHES_HARDWARE);
	fake.branch_stacks = true;
	ck_ok(collector_start(&c, "CPU_CYCLES:20000"));
	run_and_look(&c, HOT, 100);
	ck_assert_uint_le(collector_count(&c, OP_RECORD_SAMPLE), 500);
	ck_near(SAMPLES(&c, 0), 5000, 20);
}
END_TEST

START_TEST(amds_branch_sampling_gets_the_event_that_it_needs)
{
	ON(A53(NONE), .branches = OP_BRANCHES_HARDWARE);
	fake_write_file("/proc/cpuinfo", "cpuid level\t: 16\ncpu MHz\t: 3000\n");
	fake_write_file(PMU "cpu/type", "4\n");
	fake_write_file(PMU "cpu/format/event", "config:0-7,32-35\n");
	fake_write_file(PMU "cpu/events/branch-brs", "event=0xc4\n");
	fake.pmu[0] = fake.pmu[1] = FAKE_PMU_WORKS;
	fake.branch_stacks = true;
	fake.only_branch_event = 0xc4;
	ck_fails(collector_start(&c, "CPU_CYCLES:1000000"), "no branch records");
	ck_ok(collector_start(&c, ""));
	run_and_look(&c, HOT, 10);
	ck_assert_str_eq(collector_newest_event(&c)->name, "cpu/branch-brs/");
	ck_assert_uint_eq(c.last_branch.from, HOT - 8);
}
END_TEST

START_TEST(apples_pmu_is_sampled_without_guests)
{
	ON(A53(WORKS));
	fake.must_exclude_guests = true;
	ck_ok(collector_start(&c, "CPU_CYCLES:1000000:0:0:1"));
	run_and_look(&c, HOT, 100);
	ck_assert_int_eq(collector_newest_event(&c)->sampling, OP_SAMPLING_OVERFLOW);
	ck_assert_uint_eq(SAMPLES(&c, 0), 100);
}
END_TEST

static void expect_precision(const struct op_perf_kernel *board, uint32_t stack_depth,
			     unsigned level, enum op_skid skid)
{
	ON(board, .stack_depth = stack_depth, .unwind = OP_SETTING_UNWIND_FP);
	ck_ok(collector_start(&c, ""));
	ck_assert_uint_eq(fake_precision(fake_sampling_attr(0)), level);
	ck_assert_int_eq(collector_newest_event(&c)->skid, skid);
}

START_TEST(addresses_are_as_precise_as_the_pmu_can_make_them)
{
	const struct op_perf_kernel *board = A53(WORKS);
	fake.most_precise = 3; /* Arm's driver accepts any level, and means none */
	expect_precision(board, 0, 0, OP_SKID_POSSIBLE);
	fake_write_file(PMU "armv8_pmuv3_0/caps/max_precise", "3\n");
	expect_precision(board, 0, 3, OP_SKID_NONE);
	expect_precision(board, 8, 0, OP_SKID_POSSIBLE);
	fake.most_precise = 1;
	expect_precision(board, 0, 1, OP_SKID_POSSIBLE);
	fake.most_precise = 0;
	expect_precision(board, 0, 0, OP_SKID_POSSIBLE);
}
END_TEST

START_TEST(precision_gives_way_to_a_guest)
{
	ON(A53(WORKS));
	fake.most_precise = 2;
	fake_write_file(PMU "armv8_pmuv3_0/caps/max_precise", "2\n");
	fake_write_file("/sys/module/kvm_intel/refcnt", "0\n");
	ck_ok(collector_start(&c, "CPU_CYCLES:1000000"));
	ck_assert_int_eq(collector_newest_event(&c)->skid, OP_SKID_NONE);
	fake_write_file("/sys/module/kvm_intel/refcnt", "2\n");
	ck_ok(collector_monitor(&c));
	RUN(.tid = TARGET, .in_guest = true, .ms = 100);
	ck_ok(collector_monitor(&c));
	ck_assert_uint_eq(SAMPLES(&c, 0), 100);
	ck_assert_int_eq(c.records.items[0].sample.mode, OP_MODE_OTHER);
	ck_assert_int_eq(collector_newest_event(&c)->skid, OP_SKID_POSSIBLE);
}
END_TEST

UNIT_TESTS(the_default_rate_is_about_a_kilohertz_at_any_speed_and_never_round,
	   the_speed_is_read_or_else_measured,
	   a_throttled_event_backs_off_and_keeps_its_count_and_totals,
	   a_rate_that_would_be_throttled_starts_slower,
	   a_counter_throttled_in_pid_0_has_lost_real_work,
	   a_counter_that_stops_after_working_is_reopened_each_time,
	   a_counter_that_stays_dead_gives_way_to_the_timer,
	   an_event_that_may_only_be_rare_is_restarted_without_alarm,
	   every_counter_is_reopened_after_a_suspend,
	   branch_records_come_at_a_rate_that_rings_can_take,
	   amds_branch_sampling_gets_the_event_that_it_needs, apples_pmu_is_sampled_without_guests,
	   addresses_are_as_precise_as_the_pmu_can_make_them, precision_gives_way_to_a_guest)
