/* The sampler on scripted hardware. */
#include "daemon/source/rings/state.h"
#include "libop/base/clock.h"
#include "libop/events/spec.h"
#include "testsuite/unit/fake_board.h"

enum {
	HOT = 0x1000,
	COLD = 0x2000,
	TARGET = 500
};

static void run_both_cpus(struct collector *c, uint64_t ms)
{
	RUN(.cpu = 0, .tid = TARGET, .ip = HOT, .ms = ms);
	RUN(.cpu = 1, .tid = TARGET, .ip = HOT, .ms = ms);
	ck_ok(collector_monitor(c));
}

START_TEST(working_pmu_samples_cycles_on_every_cpu)
{
	ON(A53(WORKS));
	ck_ok(collector_start(&c, ""));
	run_both_cpus(&c, 1000);
	const uint64_t expected = OP_SECOND_NS / collector_newest_event(&c)->count;
	ck_assert_uint_eq(op_sampler_event_count(c.sampler), 1);
	ck_assert_str_eq(collector_newest_event(&c)->name, "CPU_CYCLES");
	ck_assert_uint_eq(collector_newest_event(&c)->count, op_spec_count_near(1000000));
	ck_assert_int_eq(collector_newest_event(&c)->sampling, OP_SAMPLING_OVERFLOW);
	ck_assert_uint_eq(SAMPLES(&c, .cpu_mask = 1), expected);
	ck_assert_uint_eq(SAMPLES(&c, .cpu_mask = 2), expected);
	ck_assert_uint_eq(c.recording.notes.count, 0);
	ck_assert(c.sampler->features.monotonic_clock);

	op_sampler_stop(c.sampler);
	run_both_cpus(&c, 10);
	ck_assert_uint_eq(SAMPLES(&c, 0), 2 * expected);
	op_sampler_free(OP_MOVE(c.sampler));
	ck_assert_uint_eq(fake_open_files(), 0);
}
END_TEST

START_TEST(busy_cpus_cost_no_system_calls)
{
	ON(A53(WORKS));
	ck_ok(collector_start(&c, ""));
	const unsigned calls = fake.calls;
	for (int i = 0; i < 3; i++)
		run_both_cpus(&c, 50);
	ck_assert_uint_eq(fake.calls, calls);
}
END_TEST

START_TEST(no_pmu_means_the_timer_but_never_for_a_named_event)
{
	ON(A53(NONE));
	ck_fails(collector_start(&c, "cycles:100000"), "TIMER");
	ck_ok(collector_start(&c, ""));
	run_both_cpus(&c, 1000);
	ck_assert_int_eq(collector_newest_event(&c)->sampling, OP_SAMPLING_TIMER);
	ck_assert_uint_eq(collector_newest_event(&c)->count, 0);
	ck_assert_uint_eq(SAMPLES(&c, .cpu_mask = 2), 997);
}
END_TEST

START_TEST(pmu_in_sysfs_that_refuses_everything_leaves_the_timer)
{
	ON(A53(WORKS));
	fake.pmu[0] = fake.pmu[1] = FAKE_PMU_NONE;
	ck_fails(collector_start(&c, "CPU_CYCLES:100000"), "--event=TIMER");
	ck_ok(collector_start(&c, ""));
	ck_assert_uint_eq(op_sampler_event_count(c.sampler), 1);
	ck_assert_str_eq(collector_newest_event(&c)->name, "TIMER");
	ck_assert(collector_noted(&c, "timer was used"));
}
END_TEST

START_TEST(counter_without_interrupt_is_read_on_a_timer)
{
	ON(A53(NO_INTERRUPT));
	ck_ok(collector_start(&c, "CPU_CYCLES:300000"));
	for (int i = 0; i < 10; i++) {
		RUN(.tid = TARGET, .ip = HOT, .ms = 75);
		RUN(.tid = TARGET, .ip = COLD, .ms = 25);
		ck_ok(collector_monitor(&c));
	}
	ck_assert_int_eq(collector_newest_event(&c)->sampling, OP_SAMPLING_TIMER_LED);
	ck_assert(collector_noted(&c, "CPU_CYCLES is an estimate"));
	const struct op_tally all = collector_tally(&c, (struct sample_filter){ 0 });
	ck_near(all.samples, 3333, 8); /* without the carry it would be 2990 */
	ck_assert_uint_eq(all.period, all.samples * 300000);
	ck_near(SAMPLES(&c, .ip = HOT), 2500, 40);
}
END_TEST

START_TEST(timer_led_counter_survives_a_wrap_and_a_pause)
{
	ON(A53(NO_INTERRUPT));
	fake.counters_wrap = true;
	ck_ok(collector_start(&c, "CPU_CYCLES:1000000"));
	for (int i = 0; i < 5; i++) {
		RUN(.tid = TARGET, .ms = 1000);
		op_sampler_stop(c.sampler);
		ck_ok(collector_monitor(&c));
		RUN(.tid = TARGET, .ms = 10);
		ck_ok(op_sampler_start(c.sampler));
	}
	ck_near(SAMPLES(&c, 0), 5000, 10);
}
END_TEST

START_TEST(timer_led_loss_is_counted_and_charged_to_no_address)
{
	ON(A53(NO_INTERRUPT));
	fake.lockable_bytes = 4 * (size_t)sysconf(_SC_PAGESIZE);
	ck_ok(collector_start(&c, "CPU_CYCLES:100000"));
	RUN(.tid = TARGET, .ip = HOT, .ms = 2000);
	ck_ok(collector_monitor(&c));
	RUN(.tid = TARGET, .ip = COLD, .ms = 10);
	ck_ok(collector_monitor(&c));
	ck_near(SAMPLES(&c, .ip = COLD), 90, 11);

	RUN(.tid = TARGET, .ip = HOT, .ms = 2000); /* and a loss that nothing follows */
	op_sampler_stop(c.sampler);
	ck_ok(collector_monitor(&c));
	ck_near(SAMPLES(&c, 0) + c.ledger[0][OP_LEDGER_LOST_RING], 40100, 12);
}
END_TEST

START_TEST(timer_led_counter_follows_one_process_and_its_children)
{
	ON(A53(NO_INTERRUPT), .pid = TARGET);
	fake_add_thread(TARGET, TARGET);
	ck_ok(collector_start(&c, "CPU_CYCLES:100000"));
	RUN(.cpu = 0, .tid = 77, .ms = 100);
	fake_fork(1, TARGET, 501); /* in a ring that is read after the child's */
	RUN(.cpu = 0, .tid = 501, .ancestor = TARGET, .ms = 100);
	RUN(.cpu = 0, .tid = TARGET, .ms = 100);
	ck_ok(collector_monitor(&c));
	ck_assert_uint_eq(SAMPLES(&c, .tid = 77), 0);
	ck_near(SAMPLES(&c, .tid = 501), 1000, 11);
	ck_near(SAMPLES(&c, .tid = TARGET), 1000, 11);
}
END_TEST

START_TEST(timer_led_counter_needs_root_and_says_so)
{
	ON(A53(NO_INTERRUPT), .pid = TARGET);
	fake_add_thread(TARGET, TARGET);
	fake.paranoid = 2;
	ck_fails(collector_start(&c, "CPU_CYCLES:100000"), "perf_event_paranoid=0");
	ck_ok(collector_start(&c, ""));
	run_both_cpus(&c, 100);
	ck_assert_str_eq(collector_newest_event(&c)->name, "TIMER");
	ck_assert_uint_eq(SAMPLES(&c, 0), 198);
}
END_TEST

START_TEST(dead_pmu_is_found_before_the_start)
{
	ON(A9(DEAD));
	fake.exclude_errno = EINVAL;
	ck_fails(collector_start(&c, "CPU_CYCLES:100000"), "does not count");
	ck_ok(collector_start(&c, ""));
	ck_assert_uint_eq(op_sampler_event_count(c.sampler), 1);
	ck_assert_str_eq(collector_newest_event(&c)->name, "TIMER");
	ck_assert(collector_noted(&c, "does not count"));
}
END_TEST

START_TEST(missing_interrupt_is_found_before_the_start)
{
	ON(A53(SILENT));
	ck_ok(collector_start(&c, ""));
	ck_assert_int_eq(collector_newest_event(&c)->sampling, OP_SAMPLING_TIMER_LED);
	ck_assert(collector_noted(&c, "never interrupts"));
}
END_TEST

START_TEST(one_silent_cpu_moves_all_to_timer_led_within_two_checks)
{
	ON(A53(WORKS));
	fake.pmu[1] = FAKE_PMU_SILENT;
	ck_ok(collector_start(&c, "CPU_CYCLES:100000"));
	run_both_cpus(&c, 100);
	run_both_cpus(&c, 100);
	ck_assert(collector_noted(&c, "never interrupts on CPU 1"));
	ck_assert_str_eq(collector_newest_event(&c)->name, "CPU_CYCLES");
	ck_assert_int_eq(collector_newest_event(&c)->sampling, OP_SAMPLING_TIMER_LED);
	run_both_cpus(&c, 100);
	ck_assert_uint_eq(SAMPLES(&c, .event = 1), 2000);
	ck_near(SAMPLES(&c, .event = 2, .cpu_mask = 1), 1000, 21);
	ck_near(SAMPLES(&c, .event = 2, .cpu_mask = 2), 1000, 21);
	ck_assert_uint_eq(c.ledger[0][OP_LEDGER_GAPS], 1);
}
END_TEST

static struct op_error *count_by_event(void *samples, const struct op_record *record)
{
	if (record->kind == OP_RECORD_SAMPLE)
		((uint64_t *)samples)[OP_MIN(record->sample.event, 3)] += record->sample.samples;
	return NULL;
}

START_TEST(an_event_gained_later_is_numbered_after_another_sources)
{
	struct op_live live = { .request = &(struct op_live_request){ .kernel = A53(WORKS) } };
	fake.pmu[1] = FAKE_PMU_SILENT;
	OP_SCOPED(op_engine) engine = NULL;
	ck_ok(op_engine_new(&(struct op_engine_config){ 0 }, &engine));
	OP_LOCAL(op_sources) sources = { .engine = engine };
	void *rings = NULL;
	ck_ok(op_rings_source.open(&live, &rings));
	ck_ok(op_sources_add(&sources, &op_rings_source.source, rings));
	ck_ok(op_sources_add_events(&sources));
	ck_ok(op_engine_add_event(engine, &(struct op_event){ .name = "OTHER" }, NULL));
	ck_ok(op_rings_source.start(rings));

	for (int check = 0; check < 3; check++) {
		RUN(.cpu = 0, .tid = TARGET, .ip = HOT, .ms = 100);
		RUN(.cpu = 1, .tid = TARGET, .ip = HOT, .ms = 100);
		ck_ok(op_sources_drain(&sources, OP_DRAIN_FLUSH));
	}
	uint64_t samples[4] = { 0 };
	ck_ok(op_order_deliver(&sources.order, UINT64_MAX, count_by_event, samples));
	ck_assert_uint_gt(samples[0], 0);
	ck_assert_uint_eq(samples[1] + samples[3], 0);
	ck_assert_uint_gt(samples[2], 0);
	ck_assert_int_eq(op_engine_event(engine, 2)->sampling, OP_SAMPLING_TIMER_LED);
}
END_TEST

START_TEST(interrupt_that_stops_later_is_noticed)
{
	ON(A53(WORKS));
	ck_ok(collector_start(&c, "CPU_CYCLES:100000"));
	run_both_cpus(&c, 100);
	fake.pmu[0] = FAKE_PMU_SILENT;
	for (int i = 0; i < 3; i++)
		run_both_cpus(&c, 200);
	ck_assert(collector_noted(&c, "never interrupts on CPU 0"));
}
END_TEST

START_TEST(one_dead_cpu_moves_the_default_event_to_the_timer)
{
	ON(A53(WORKS), .pid = TARGET);
	fake_add_thread(TARGET, TARGET);
	fake.paranoid = 1;
	fake.pmu[1] = FAKE_PMU_DEAD;
	ck_ok(collector_start(&c, ""));
	fake_fork(0, TARGET, 501);
	run_both_cpus(&c, 250);
	ck_assert_str_eq(collector_newest_event(&c)->name, "TIMER");
	RUN(.cpu = 1, .tid = 501, .ms = 100); /* born before the step, so it inherits nothing */
	ck_ok(collector_monitor(&c));
	ck_assert_uint_eq(SAMPLES(&c, .event = 2, .tid = 501), 99);
}
END_TEST

START_TEST(dead_named_event_is_reported_and_never_swapped)
{
	ON(A53(DEAD));
	fake.hidden_from_probes = true;
	ck_ok(collector_start(&c, "CPU_CYCLES:100000"));
	RUN(.cpu = 1, .ms = 250);
	ck_ok(collector_monitor(&c));
	ck_assert(collector_noted(&c, "does not count on CPU 1"));
	RUN(.cpu = 0, .ms = 250);
	ck_fails(collector_monitor(&c), "does not count on CPU 0");
	ck_assert_uint_eq(op_sampler_event_count(c.sampler), 1);
}
END_TEST

START_TEST(idle_cpus_and_rare_events_raise_no_alarm)
{
	ON(A53(WORKS));
	ck_ok(collector_start(&c, "CPU_CYCLES:100000:0:0:1 L1D_CACHE_REFILL:100000"));
	for (int i = 0; i < 6; i++) {
		RUN(.cpu = 0, .in_kernel = true, .ms = 500);
		ck_ok(collector_monitor(&c));
	}
	ck_assert_uint_eq(c.records.count, 0);
	ck_assert_uint_eq(c.recording.notes.count, 0);
	ck_assert_uint_eq(op_sampler_event_count(c.sampler), 2);
}
END_TEST

START_TEST(refused_exclude_bits_are_applied_in_software)
{
	const struct op_perf_kernel *board = A9(WORKS);
	const int refusals[] = { EINVAL, EPERM, EOPNOTSUPP };
	for (size_t i = 0; i < OP_COUNT_OF(refusals); i++) {
		ON(board);
		fake.exclude_errno = refusals[i];
		ck_ok(collector_start(&c, "CPU_CYCLES:100000:0:0:1"));
		RUN(.in_kernel = true, .ip = COLD, .ms = 30);
		RUN(.ip = HOT, .ms = 10);
		ck_ok(collector_monitor(&c));
		ck_assert_int_eq(collector_newest_event(&c)->sampling, OP_SAMPLING_OVERFLOW);
		ck_assert_uint_eq(SAMPLES(&c, 0), 100);
		ck_assert_uint_eq(SAMPLES(&c, .ip = HOT), 100);
		ck_assert_uint_eq(c.ledger[0][OP_LEDGER_FILTERED_MODE], 300);
	}
}
END_TEST

START_TEST(pmu_on_one_cpu_never_gives_a_silent_partial_profile)
{
	const struct op_perf_kernel *board = A9(WORKS);
	fake.pmu[1] = FAKE_PMU_NONE;
	fake_write_file("/sys/bus/event_source/devices/armv7_cortex_a9/cpus", "0\n");
	{
		ON(board);
		ck_ok(collector_start(&c, ""));
		run_both_cpus(&c, 100);
		ck_assert_uint_eq(op_sampler_event_count(c.sampler), 1);
		ck_assert_uint_eq(SAMPLES(&c, .cpu_mask = 2), 99);
		ck_assert(collector_noted(&c, "not offered on CPU 1"));
	}
	ON(board);
	ck_ok(collector_start(&c, "CPU_CYCLES:100000"));
	run_both_cpus(&c, 100);
	ck_assert_uint_eq(SAMPLES(&c, 0), 1000);
	ck_assert(collector_noted(&c, "not offered on CPU 1"));
}
END_TEST

START_TEST(big_and_little_cores_each_use_their_own_pmu)
{
	ON(fake_big_little_board());
	ck_ok(collector_start(&c, "INST_RETIRED:100000"));
	for (uint32_t cpu = 0; cpu < 4; cpu++)
		RUN(.cpu = cpu, .ms = 10 + 10 * (uint64_t)cpu);
	ck_ok(collector_monitor(&c));
	ck_assert_uint_eq(fake_sampling_attr(1)->type, 8);
	ck_assert_uint_eq(fake_sampling_attr(2)->type, 10);
	ck_assert_uint_eq(op_sampler_event_count(c.sampler), 2);
	ck_assert_str_eq(collector_newest_event(&c)->pmu, "armv8_pmuv3_1");
	ck_assert_uint_eq(SAMPLES(&c, .event = 1), 300);
	ck_assert_uint_eq(SAMPLES(&c, .event = 2), 700);
}
END_TEST

START_TEST(unknown_core_samples_architectural_events)
{
	ON(fake_board(0x42, 0x100, FAKE_PMU_WORKS));
	ck_ok(collector_start(&c, "INST_RETIRED:100000"));
	run_both_cpus(&c, 10);
	ck_assert_uint_eq(fake_sampling_attr(0)->config, 0x08);
	ck_assert_uint_eq(SAMPLES(&c, 0), 200);
}
END_TEST

START_TEST(cpus_may_come_and_go)
{
	ON(A53(WORKS));
	fake_set_online(1, false);
	ck_ok(collector_start(&c, "CPU_CYCLES:100000"));
	const struct pollfd *fds;
	for (uint64_t round = 1; round <= 2; round++) {
		ck_assert_uint_eq(op_rings_source.source.descriptors(c.sampler, &fds), 1);
		fake_set_online(1, true);
		ck_ok(collector_monitor(&c));
		ck_assert_uint_eq(op_rings_source.source.descriptors(c.sampler, &fds), 2);
		RUN(.cpu = 1, .ms = 10);
		fake_set_online(1, false);
		ck_ok(collector_monitor(&c));
		ck_assert_uint_eq(SAMPLES(&c, .cpu_mask = 2), 100 * round);
		ck_assert_uint_eq(c.tracking_breaks, round);
	}
	ck_assert_uint_eq(op_sampler_event_count(c.sampler), 1);
}
END_TEST

START_TEST(cpu_that_blinks_between_two_looks_is_reopened)
{
	ON(A53(WORKS));
	ck_ok(collector_start(&c, "CPU_CYCLES:100000"));
	fake_set_online(1, false);
	fake_set_online(1, true);
	ck_ok(collector_monitor(&c));
	usleep(60000);
	ck_ok(collector_monitor(&c));
	run_both_cpus(&c, 10);
	ck_assert_uint_eq(SAMPLES(&c, .cpu_mask = 2), 100);
	ck_assert_uint_eq(collector_ledger(&c, OP_LEDGER_GAPS), 1); /* none for the idle CPU 0 */
}
END_TEST

START_TEST(linux_3_10_works)
{
	ON(A9(WORKS), .stack_depth = 3, .unwind = OP_SETTING_UNWIND_FP);
	fake.linux_3_10 = true;
	fake.first_head = UINT32_MAX - 4095; /* and a 32-bit head returns to 0 */
	ck_ok(collector_start(&c, "CPU_CYCLES:2000000 TIMER:1000000"));
	fake_map(0, TARGET, "/bin/old");
	run_both_cpus(&c, 100);
	ck_assert(!c.sampler->features.monotonic_clock);
	ck_assert_str_eq(c.last_path, "/bin/old");
	ck_assert_uint_eq(SAMPLES(&c, .event = 1), 100);
	ck_assert_uint_eq(SAMPLES(&c, .event = 2), 200);
	ck_assert_uint_eq(c.records.items[1].sample.chain_length, 1 + 3);
}
END_TEST

START_TEST(mappings_keep_their_inode_whatever_the_build_id_bit_says)
{
	ON(A53(WORKS));
	ck_ok(collector_start(&c, "CPU_CYCLES:100000 TIMER:1000000"));
	fake_map(1, TARGET, "/bin/new");
	ck_ok(collector_monitor(&c));
	ck_assert_uint_eq(c.records.count, 1);
	ck_assert_uint_eq(c.records.items[0].mapping.file.inode, 77);
	ck_assert_uint_eq(c.records.items[0].mapping.file.build_id_size, 0);
}
END_TEST

START_TEST(losses_are_told_apart_even_at_the_end)
{
	ON(A53(WORKS));
	fake.lockable_bytes = 4 * (size_t)sysconf(_SC_PAGESIZE);
	ck_ok(collector_start(&c, "CPU_CYCLES:100000 TIMER:1000000"));
	RUN(.ms = 1000);
	ck_ok(collector_monitor(&c));
	ck_assert_uint_eq(c.tracking_breaks, 0);
	RUN(.ms = 1000);
	for (int i = 0; i < 3; i++)
		fake_map(0, TARGET, "/bin/unseen");
	op_sampler_stop(c.sampler);
	ck_ok(collector_monitor(&c));
	ck_assert_uint_gt(c.ledger[1][OP_LEDGER_LOST_RING], 0);
	ck_assert_uint_eq(SAMPLES(&c, .event = 1) + c.ledger[0][OP_LEDGER_LOST_RING], 20000);
	ck_assert_uint_eq(SAMPLES(&c, .event = 2) + c.ledger[1][OP_LEDGER_LOST_RING], 2000);
	ck_assert_uint_eq(collector_ledger(&c, OP_LEDGER_LOST_TRACKING), 3);
	ck_assert_uint_eq(c.tracking_breaks, 1);
	OP_VEC_EACH(record, &c.records)
		if (record->time_ns < OP_SECOND_NS)
			ck_abort_msg("a record of kind %d has no time", record->kind);
}
END_TEST

START_TEST(old_kernel_reports_losses_as_well_as_it_can)
{
	ON(A53(WORKS));
	fake.linux_3_10 = true;
	fake.lockable_bytes = 4 * (size_t)sysconf(_SC_PAGESIZE);
	ck_ok(collector_start(&c, "CPU_CYCLES:100000"));
	run_both_cpus(&c, 500);
	run_both_cpus(&c, 1);
	ck_assert_uint_eq(SAMPLES(&c, 0) + c.ledger[0][OP_LEDGER_LOST_RING], 10020);
	ck_assert_uint_eq(c.tracking_breaks, 2);
	ck_assert_uint_eq(collector_ledger(&c, OP_LEDGER_GAPS), 0);

	RUN(.ms = 500);
	op_sampler_stop(c.sampler);
	ck_ok(collector_monitor(&c));
	ck_ok(collector_monitor(&c));
	ck_assert_uint_eq(collector_ledger(&c, OP_LEDGER_GAPS), 1);
}
END_TEST

START_TEST(throttles_go_to_the_ledger)
{
	ON(A53(WORKS));
	ck_ok(collector_start(&c, "CPU_CYCLES:100000 TIMER:1000000"));
	fake_throttle(1, 7);
	ck_ok(collector_monitor(&c));
	ck_assert_uint_eq(c.ledger[0][OP_LEDGER_THROTTLES], 1);
	ck_assert_uint_eq(c.ledger[1][OP_LEDGER_THROTTLES], 1);
}
END_TEST

START_TEST(throttle_of_an_idle_cpu_is_a_note_and_not_a_warning)
{
	ON(A53(WORKS));
	ck_ok(collector_start(&c, "TIMER:1000000"));
	fake_throttle(1, 0);
	ck_ok(collector_monitor(&c));
	ck_assert_uint_eq(c.ledger[0][OP_LEDGER_THROTTLES], 0);
	ck_assert(collector_noted(&c, "idle time is under-counted"));
}
END_TEST

START_TEST(rings_shrink_together_and_then_name_the_limit)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	ON(A53(WORKS));
	fake.lockable_bytes = 3 * page;
	ck_fails(collector_start(&c, ""), "ulimit -l");
	ck_assert_uint_eq(fake_open_files(), 0);
	fake.lockable_bytes = 5 * page + 3 * page;
	ck_ok(collector_start(&c, ""));
	ck_assert_uint_eq(fake_ring_bytes(0), OP_MIN(2 * page, 256 << 10));
	ck_assert_uint_eq(fake_ring_bytes(1), fake_ring_bytes(0));
}
END_TEST

START_TEST(each_limit_is_named_with_its_command)
{
	ON(A53(WORKS));
	fake.paranoid = 2;
	ck_fails(collector_start(&c, ""), "sysctl kernel.perf_event_paranoid=0");

	c.request.pid = TARGET;
	ck_fails(collector_start(&c, ""), "cannot profile process 500");
	for (pid_t tid = TARGET; tid < TARGET + 20; tid++)
		fake_add_thread(TARGET, tid);
	ck_fails(collector_start(&c, "CPU_CYCLES:100000:0:1:0"), "perf_event_paranoid=1");
	fake.most_files = 50;
	ck_fails(collector_start(&c, ""), "ulimit -n");

	fake.paranoid = 3;
	fake_write_file("/proc/sys/kernel/perf_event_paranoid", "3\n");
	ck_fails(collector_start(&c, ""), "sysctl kernel.perf_event_paranoid=2");
	fake.open_errno = ENOSYS;
	ck_fails(collector_start(&c, ""), "sandbox");
	fake_write_file("/proc/sys/kernel/perf_event_paranoid", "");
	ck_fails(collector_start(&c, ""), "CONFIG_PERF_EVENTS");
	ck_assert_uint_eq(fake_open_files(), 0);
}
END_TEST

START_TEST(rate_over_the_maximum_is_lowered_and_named)
{
	ON(A53(WORKS), .frequency_hz = 8000);
	fake_write_file("/proc/sys/kernel/perf_event_max_sample_rate", "2000\n");
	ck_ok(collector_start(&c, "CPU_CYCLES TIMER"));
	run_both_cpus(&c, 100);
	ck_assert_uint_eq(op_sampler_event(c.sampler, 0)->frequency_hz, 2000);
	ck_assert_uint_eq(op_sampler_event(c.sampler, 1)->count, 500000);
	ck_assert_uint_eq(SAMPLES(&c, .event = 1), 400);
	ck_assert_uint_eq(SAMPLES(&c, .event = 2), 400);
	ck_assert_uint_eq(collector_tally(&c, (struct sample_filter){ .event = 1 }).period,
			  200 * OP_MILLISECOND_NS);
	ck_assert(collector_noted(&c, "sysctl kernel.perf_event_max_sample_rate=8000"));
}
END_TEST

START_TEST(too_many_events_or_too_small_a_count_is_refused)
{
	ON(A53(WORKS));
	ck_fails(collector_start(&c, "CPU_CYCLES:10"), "minimum");
	ck_fails(collector_start(&c, "r1:100000 r2:100000 r4:100000 r5:100000 r6:100000 r7:100000 "
				     "r8:100000 r9:100000"),
		 "counters");
	fake.counters = 1; /* someone else holds the rest */
	ck_fails(collector_start(&c, "CPU_CYCLES:100000 INST_RETIRED:100000"),
		 "INST_RETIRED finds no free counter");
}
END_TEST

START_TEST(default_event_gives_way_when_the_counters_are_taken)
{
	ON(A53(WORKS));
	fake.counters = 0;
	ck_ok(collector_start(&c, ""));
	ck_ok(collector_monitor(&c));
	run_both_cpus(&c, 100);
	ck_assert(collector_noted(&c, "no free counter"));
	ck_assert_uint_eq(SAMPLES(&c, .event = 2), 198);
}
END_TEST

START_TEST(branch_stacks_arrive_or_have_an_error_of_their_own)
{
	ON(A53(WORKS), .branches = OP_BRANCHES_HARDWARE);
	const char *const without[] = { "", "CPU_CYCLES:100000", "TIMER" };
	for (size_t i = 0; i < OP_COUNT_OF(without); i++) {
		OP_SCOPED(op_error) err = collector_start(&c, without[i]);
		ck_assert_int_eq(err ? err->errnum : 0, OP_SAMPLER_NO_BRANCH_STACKS);
	}
	fake.branch_stacks = true;
	ck_ok(collector_start(&c, "CPU_CYCLES:100000:0:0:1"));
	run_both_cpus(&c, 1);
	ck_assert_uint_eq(fake_sampling_attr(0)->branch_sample_type,
			  OP_PERF_BRANCH_ANY | OP_PERF_BRANCH_USER);
	ck_assert_uint_eq(c.last_branch.from, HOT - 8);
	ck_assert_uint_eq(c.last_branch.flags, OP_TAKEN_MISPREDICTED);
}
END_TEST

/* Each process runs at an address that tells how many mappings it has made. */
static struct {
	unsigned made[4], heard_of[4];
	unsigned queued, shortcut, misplaced;
} crowd;

static void stir_crowd(unsigned *seed)
{
	for (int left = rand_r(seed) % 6; left--;) {
		const uint32_t cpu = rand_r(seed) % 2, who = rand_r(seed) % 4;
		if (rand_r(seed) % 5) {
			RUN(.cpu = cpu, .tid = TARGET + who, .ip = HOT + crowd.made[who], .ms = 1);
		} else {
			fake_map(cpu, TARGET + who, "/lib/new.so");
			crowd.made[who]++;
		}
	}
}

static struct op_error *hear_crowd(void *counter, const struct op_record *record)
{
	if (record->kind == OP_RECORD_MAPPING)
		crowd.heard_of[record->pid - TARGET]++;
	if (record->kind == OP_RECORD_SAMPLE) {
		++*(unsigned *)counter;
		crowd.misplaced += record->sample.ip != HOT + crowd.heard_of[record->pid - TARGET];
	}
	return NULL;
}

START_TEST(shortcut_never_takes_a_sample_past_a_mapping_on_another_cpu)
{
	ON(A53(WORKS));
	ck_ok(collector_start(&c, "CPU_CYCLES:100000"));
	unsigned seed = 7;
	for (unsigned round = 0; round < 500; round++) {
		c.order.shortcut = (struct op_shortcut){ hear_crowd, &crowd.shortcut };
		stir_crowd(&seed);
		ck_ok(op_sampler_drain(c.sampler, &c.order));
		const uint64_t limit_ns = c.order.latest_ns;
		stir_crowd(&seed);
		ck_ok(op_sampler_drain(c.sampler, &c.order));
		ck_ok(op_order_deliver(&c.order, limit_ns, hear_crowd, &crowd.queued));
	}
	ck_assert_uint_eq(crowd.misplaced, 0);
	ck_assert_uint_gt(crowd.queued, 1000);
	ck_assert_uint_gt(crowd.shortcut, 2 * crowd.queued);
}
END_TEST

UNIT_TESTS(working_pmu_samples_cycles_on_every_cpu, busy_cpus_cost_no_system_calls,
	   shortcut_never_takes_a_sample_past_a_mapping_on_another_cpu,
	   no_pmu_means_the_timer_but_never_for_a_named_event,
	   pmu_in_sysfs_that_refuses_everything_leaves_the_timer,
	   counter_without_interrupt_is_read_on_a_timer,
	   timer_led_counter_survives_a_wrap_and_a_pause,
	   timer_led_loss_is_counted_and_charged_to_no_address,
	   timer_led_counter_follows_one_process_and_its_children,
	   timer_led_counter_needs_root_and_says_so, dead_pmu_is_found_before_the_start,
	   missing_interrupt_is_found_before_the_start,
	   one_silent_cpu_moves_all_to_timer_led_within_two_checks,
	   an_event_gained_later_is_numbered_after_another_sources,
	   interrupt_that_stops_later_is_noticed, one_dead_cpu_moves_the_default_event_to_the_timer,
	   dead_named_event_is_reported_and_never_swapped, idle_cpus_and_rare_events_raise_no_alarm,
	   refused_exclude_bits_are_applied_in_software,
	   pmu_on_one_cpu_never_gives_a_silent_partial_profile,
	   big_and_little_cores_each_use_their_own_pmu, unknown_core_samples_architectural_events,
	   cpus_may_come_and_go, cpu_that_blinks_between_two_looks_is_reopened, linux_3_10_works,
	   mappings_keep_their_inode_whatever_the_build_id_bit_says,
	   losses_are_told_apart_even_at_the_end, old_kernel_reports_losses_as_well_as_it_can,
	   throttles_go_to_the_ledger, throttle_of_an_idle_cpu_is_a_note_and_not_a_warning,
	   rings_shrink_together_and_then_name_the_limit, each_limit_is_named_with_its_command,
	   rate_over_the_maximum_is_lowered_and_named,
	   too_many_events_or_too_small_a_count_is_refused,
	   default_event_gives_way_when_the_counters_are_taken,
	   branch_stacks_arrive_or_have_an_error_of_their_own)
