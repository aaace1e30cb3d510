#include "libop/base/text.h"
#include "libop/perf/abi.h"
#include "testsuite/unit/fake_sysfs.h"
#include "testsuite/unit/unit.h"

static const struct op_spec_rules plain = { 0 };

static struct op_machine *of_type(const char *cpu_type)
{
	struct op_machine *machine = NULL;
	ck_ok(op_machine_of_type(cpu_type, &machine));
	return machine;
}

static struct op_encoding resolve(const struct op_machine *machine, const char *text, uint32_t cpu)
{
	struct op_spec spec;
	ck_ok(op_spec_parse(machine, text, &plain, &spec));
	struct op_encoding encoding;
	ck_ok(op_spec_resolve(machine, &spec, cpu, &encoding));
	return encoding;
}

#define ck_opens(machine, text, cpu, wanted_type, wanted_config)            \
	do {                                                                \
		const struct op_encoding got = resolve(machine, text, cpu); \
		ck_assert(got.available);                                   \
		ck_assert_uint_eq(got.type, wanted_type);                   \
		ck_assert_uint_eq(got.config, wanted_config);               \
	} while (0)

static void expect_spelled(const struct op_machine *machine, const char *text,
			   struct op_spec_rules rules, const char *expected)
{
	struct op_spec spec;
	ck_ok(op_spec_parse(machine, text, &rules, &spec));
	const struct op_spec_text printed = op_spec_print(&spec);
	ck_assert_str_eq(printed.text, expected);
	ck_ok(op_spec_parse(machine, expected, &rules, &spec));
	const struct op_spec_text again = op_spec_print(&spec);
	ck_assert_str_eq(again.text, expected);
}

static struct op_error *parse(const struct op_machine *machine, const char *text)
{
	struct op_spec spec;
	return op_spec_parse(machine, text, &plain, &spec);
}

static struct op_error *check(const struct op_machine *machine, const char *list)
{
	OP_LOCAL(op_strings) texts = { 0 };
	OP_TRY(op_spec_split(&texts, list));
	struct op_spec specs[8];
	for (size_t i = 0; i < texts.count; i++)
		OP_TRY(op_spec_parse(machine, texts.items[i], &plain, &specs[i]));
	return op_specs_check(machine, specs, texts.count);
}

START_TEST(cpu_lists_are_sorted_and_bad_ones_refused)
{
	OP_LOCAL(op_cpus) cpus = { 0 };
	ck_ok(op_cpus_parse(&cpus, "8,0-2,1,4\n"));
	OP_LOCAL(op_buffer) text = { 0 };
	op_cpus_print(&cpus, &text);
	ck_assert_str_eq(op_buffer_text(&text), "0-2,4,8");
	const char *const bad[] = { "3-1", "1-", "-1", "a", "1x", "0-4294967296" };
	for (size_t i = 0; i < OP_COUNT_OF(bad); i++)
		ck_fails(op_cpus_parse(&cpus, bad[i]), "not a list of CPUs");

	fake_sysfs_file("proc/stat", "cpu  1 2\ncpu0 1 2\ncpu3 1 2\nintr 5\n");
	ck_ok(op_cpus_online(unit_scratch_dir(), &cpus));
	ck_assert(cpus.count == 2 && cpus.items[1] == 3);
}
END_TEST

START_TEST(big_and_little_cores_get_their_own_pmu_and_codes)
{
	fake_sysfs_arm(0x41, (const unsigned[]){ 0xd05, 0xd46 }, 2);
	fake_sysfs_pmu("armv8_pmuv3_0", 8, "0\n");
	fake_sysfs_pmu("armv8_pmuv3_1", 9, "1\n");
	fake_sysfs_file("sys/devices/system/cpu/cpu1/cpufreq/cpuinfo_max_freq", "1800000\n");
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	ck_assert_str_eq(machine->name, "ARM Cortex-A55 + ARM Cortex-A510");
	ck_assert_uint_eq(machine->speed_khz, 1800000);
	ck_opens(machine, "CPU_CYCLES", 0, 8, 0x11);
	ck_opens(machine, "cycles", 1, 9, 0x11);
	ck_opens(machine, "STALL_BACKEND_ILOCK_AGU", 0, 8, 0xe5);
	ck_assert(!resolve(machine, "STALL_BACKEND_ILOCK_AGU", 1).available);
	ck_opens(machine, "cache-misses", 1, OP_PERF_TYPE_HARDWARE, 3);

	const struct op_encoding stored = resolve(machine, "l1d_cache", 1);
	ck_assert_uint_eq(stored.event.type, OP_PERF_TYPE_RAW);
	ck_assert_str_eq(stored.event.pmu, "armv8_pmuv3_1");
}
END_TEST

START_TEST(midr_is_read_and_offline_cpus_keep_their_kind)
{
	fake_sysfs_big_little();
	fake_sysfs_file("proc/cpuinfo", "processor\t: 0\n");
	fake_sysfs_file("sys/devices/system/cpu/online", "0\n");
	fake_sysfs_file("sys/devices/system/cpu/cpu0/regs/identification/midr_el1",
			"0x00000000410fd042\n");
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	ck_assert_str_eq(op_machine_core(machine, 0)->cpu_type, "arm/armv8-ca35");
	ck_assert_str_eq(op_machine_core(machine, 3)->cpu_type, "arm/armv8-ca72");
}
END_TEST

START_TEST(old_kernels_list_one_identity_and_no_cpus)
{
	fake_sysfs_file("proc/cpuinfo",
			"Processor\t: ARMv7 Processor rev 10\nprocessor\t: 0\n\n"
			"processor\t: 1\n\nCPU implementer\t: 0x41\nCPU part\t: 0xc09\n");
	fake_sysfs_file("sys/devices/system/cpu/online", "0-1\n");
	fake_sysfs_pmu("ARMv7 Cortex-A9", 4, NULL);
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	ck_assert_uint_eq(machine->cores.count, 1);
	ck_assert_str_eq(machine->cpu_type, "arm/armv7-ca9");
	ck_opens(machine, "CPU_CYCLES", 1, OP_PERF_TYPE_HARDWARE, OP_PERF_HW_CPU_CYCLES);
	ck_opens(machine, "INST_RETIRED", 0, OP_PERF_TYPE_RAW, 0x68);
}
END_TEST

START_TEST(pmus_that_list_no_cpus_are_matched_by_name)
{
	fake_sysfs_arm(0x41, (const unsigned[]){ 0xc07, 0xc0f }, 2);
	fake_sysfs_pmu("armv7_cortex_a15", 6, NULL);
	fake_sysfs_pmu("armv7_cortex_a7", 7, NULL);
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	ck_opens(machine, "CPU_CYCLES", 0, 7, 0xff);
	ck_opens(machine, "CPU_CYCLES", 1, 6, 0xff);
}
END_TEST

START_TEST(an_armv7_driver_on_an_armv8_core_gets_no_code_that_it_would_cut)
{
	fake_sysfs_arm(0x41, (const unsigned[]){ 0xd46, 0xd47 }, 2);
	fake_sysfs_pmu("armv7_cortex_a7", 8, "0\n");
	fake_sysfs_pmu("armv7_cortex_a15", 9, "1\n");
	fake_sysfs_file(FAKE_PMUS "armv7_cortex_a7/format/event", "config:0-7\n");
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	ck_opens(machine, "CPU_CYCLES", 0, 8, 0xff);
	ck_assert(!resolve(machine, "STALL_BACKEND_MEM", 0).available);
}
END_TEST

START_TEST(a_pmu_on_cpu_0_alone_leaves_the_others_the_timer)
{
	fake_sysfs_arm(0x41, (const unsigned[]){ 0xc09, 0xc09 }, 2);
	fake_sysfs_pmu("armv7_cortex_a9", 9, "0\n");
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	ck_assert_str_eq(machine->name, "ARM Cortex-A9");
	ck_assert(resolve(machine, "CPU_CYCLES", 0).available);
	ck_assert(!resolve(machine, "CPU_CYCLES", 1).available);
	ck_opens(machine, "TIMER", 1, OP_PERF_TYPE_SOFTWARE, OP_PERF_SW_CPU_CLOCK);
}
END_TEST

START_TEST(an_unknown_arm_core_gets_the_architectural_events_and_those_of_sysfs)
{
	fake_sysfs_arm(0x42, (const unsigned[]){ 0x100 }, 1);
	fake_sysfs_pmu("armv8_pmuv3", 8, "0\n");
	fake_sysfs_file(FAKE_PMUS "armv8_pmuv3/format/event", "config:0-15\n");
	fake_sysfs_file(FAKE_PMUS "armv8_pmuv3/events/stall_frontend", "event=0x0023\n");
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	ck_assert_str_eq(machine->name, "ARMv8 (implementer 0x42, part 0x100)");
	ck_opens(machine, "L1D_CACHE_REFILL", 0, 8, 3);
	ck_opens(machine, "STALL_FRONTEND", 0, 8, 0x23);
	ck_opens(machine, "rC0", 0, 8, 0xc0);
	ck_opens(machine, "0x4005:1000", 0, 8, 0x4005);
}
END_TEST

START_TEST(a_pmu_that_is_not_arms_design_gets_none_of_arms_codes)
{
	fake_sysfs_arm(0x61, (const unsigned[]){ 0x022 }, 1);
	fake_sysfs_pmu("apple_icestorm_pmu", 8, "0\n");
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	ck_fails(parse(machine, "L1D_CACHE_REFILL"), "No event named");
	ck_opens(machine, "CPU_CYCLES", 0, OP_PERF_TYPE_HARDWARE, OP_PERF_HW_CPU_CYCLES);
}
END_TEST

START_TEST(superh_is_told_by_cpuinfo_with_or_without_sysfs)
{
	fake_sysfs_file("proc/cpuinfo", "cpu family\t: sh4a\ncpu type\t: SH7785\n");
	OP_SCOPED(op_machine) no_sysfs = fake_sysfs_detect();
	ck_assert_str_eq(no_sysfs->cpu_type, "sh/sh4a");

	fake_sysfs_file("proc/cpuinfo", "cpu family\t: sh4\ncpu type\t: SH7750S\n");
	fake_sysfs_pmu("software", 1, NULL);
	OP_SCOPED(op_machine) no_pmu = fake_sysfs_detect();
	ck_assert_str_eq(no_pmu->cpu_type, "timer");

	fake_sysfs_pmu("cpu", 4, NULL);
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	ck_assert_str_eq(machine->name, "SH7750S");
	ck_opens(machine, "CPU_CYCLES", 0, OP_PERF_TYPE_RAW, 0x23);
	ck_opens(machine, "instructions", 0, OP_PERF_TYPE_RAW, 0x13);
}
END_TEST

START_TEST(with_no_pmu_the_default_is_the_timer_and_a_named_event_is_refused)
{
	fake_sysfs_arm(0x41, (const unsigned[]){ 0xd03 }, 1);
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	ck_assert_str_eq(machine->name, "ARM Cortex-A53");
	expect_spelled(machine, "default", plain, "TIMER:0:0:1:1");
	ck_fails(parse(machine, "CPU_CYCLES:100000"), "OProfile is in timer mode.");
	ck_fails(parse(machine, "r11"), "OProfile is in timer mode.");
	ck_assert_int_eq(resolve(machine, "timer", 0).event.sampling, OP_SAMPLING_TIMER);
}
END_TEST

START_TEST(intels_hybrid_pmus_are_chosen_in_the_high_half)
{
	fake_sysfs_file("proc/cpuinfo",
			"model name\t: Example\ncpuid level\t: 32\ncpu MHz\t: 2.5\n");
	fake_sysfs_pmu("cpu_core", 4, "0\n");
	fake_sysfs_pmu("cpu_atom", 10, "1\n");
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	ck_assert_uint_eq(machine->speed_khz, 2500);
	expect_spelled(machine, "default", plain, "CPU_CLK_UNHALTED:2371:0:1:1");
	ck_opens(machine, "CPU_CYCLES", 1, OP_PERF_TYPE_HARDWARE, UINT64_C(10) << 32);
	ck_assert_uint_eq(resolve(machine, "CPU_CYCLES", 1).event.config, 0);
}
END_TEST

START_TEST(an_x86_has_cpu_cycles_and_libpfm4s_encodings)
{
	fake_sysfs_file("proc/cpuinfo", "cpuid level\t: 22\n");
	fake_sysfs_pmu("cpu", 4, NULL);
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	ck_opens(machine, "CPU_CYCLES:5000", 0, OP_PERF_TYPE_HARDWARE, OP_PERF_HW_CPU_CYCLES);
#if defined(HAVE_PFM) && defined(__x86_64__)
	ck_assert_int_eq(setenv("LIBPFM_FORCE_PMU", "skl", 1), 0);
	ck_opens(machine, "MEM_LOAD_RETIRED:1000:l1_miss", 0, OP_PERF_TYPE_RAW, 0x08d1);
	ck_fails(parse(machine, "MEM_LOAD_RETIRED:1000:0x03"),
		 "L1_HIT:L2_HIT: invalid combination");
	ck_opens(machine, "CPU_CLK_THREAD_UNHALTED", 0, OP_PERF_TYPE_RAW, 0x3c);
	ck_fails(parse(machine, "MEM_LOAD_RETIRED:1000:0x8000"), "Invalid unit mask");
#endif
}
END_TEST

START_TEST(sysfs_events_are_laid_out_by_their_formats)
{
	fake_sysfs_big_little();
	fake_sysfs_pmu("ddr", 12, NULL);
	fake_sysfs_file(FAKE_PMUS "ddr/cpumask", "1\n");
	fake_sysfs_file(FAKE_PMUS "ddr/format/event", "config:0-7,32-35\n");
	fake_sysfs_file(FAKE_PMUS "ddr/format/port", "config1:4-5\n");
	fake_sysfs_file(FAKE_PMUS "ddr/events/reads", "event=0x1c0,port=?\n");
	OP_SCOPED(op_machine) machine = fake_sysfs_detect();
	ck_opens(machine, "ddr/reads,port=2/", 1, 12, UINT64_C(0x1000000c0));
	ck_assert_uint_eq(resolve(machine, "ddr/reads,port=2/", 1).config1, 0x20);
	ck_assert(!resolve(machine, "ddr/reads,port=2/", 0).available);
	ck_assert(!resolve(machine, "armv8_cortex_a72/config=3/", 0).available);
	ck_fails(parse(machine, "ddr/reads/"), "needs port=NUMBER");
	ck_fails(parse(machine, "ddr/port=4/"), "too large");
	ck_fails(parse(machine, "ddr/writes/"), "no event or term called writes");
	ck_ok(check(machine, "ddr/reads,port=2/:5,TIMER, ddr/event=1,port=1/"));
}
END_TEST

START_TEST(specs_are_completed_and_read_back)
{
	OP_SCOPED(op_machine) machine = of_type("arm/armv7-ca9");
	expect_spelled(machine, "default", plain, "CPU_CYCLES:1769687:0:1:1");
	expect_spelled(machine, "cpu_cycles:500", plain, "CPU_CYCLES:500:0:1:1");
	expect_spelled(machine, "dcache_refill:0x400:0x0:0", plain, "DCACHE_REFILL:1024:0x0:0:1");
	expect_spelled(machine, " CPU_CYCLES : 5000 ::1:0", plain, "CPU_CYCLES:5000:0:1:0");
	expect_spelled(machine, "L1D_CACHE", plain, "L1D_CACHE:10000:0:1:1");
	expect_spelled(machine, "TIMER", plain, "TIMER:0:0:1:1");
	const struct op_spec_rules with_stacks = { .callgraph = true };
	expect_spelled(machine, "default", with_stacks, "CPU_CYCLES:1769687:0:1:1");
	expect_spelled(machine, "L1D_CACHE", with_stacks, "L1D_CACHE:150000:0:1:1");
	expect_spelled(machine, "CPU_CYCLES:100000", with_stacks, "CPU_CYCLES:100000:0:1:1");
	expect_spelled(machine, "page-faults", with_stacks, "page-faults:1:0:1:1");
	expect_spelled(machine, "CPU_CYCLES", (struct op_spec_rules){ .frequency_hz = 99 },
		       "CPU_CYCLES:0:0:1:1");

	struct op_spec spec;
	ck_ok(op_spec_parse(machine, "CPU_CYCLES:9000",
			    &(struct op_spec_rules){ .frequency_hz = 99 }, &spec));
	ck_assert(spec.count == 9000 && !spec.frequency_hz && !spec.is_default);
	ck_ok(op_spec_parse(machine, "CPU_CYCLES:0:0:1",
			    &(struct op_spec_rules){ .counting = true }, &spec));
	ck_assert(!spec.kernel && spec.user);
}
END_TEST

START_TEST(bad_specs_say_what_is_wrong)
{
	OP_SCOPED(op_machine) machine = of_type("arm/armv8-ca53");
	const char *const cases[][2] = {
		{ "CPU_CYCLES:499", "Count 499 for event CPU_CYCLES is below the minimum 500" },
		{ "CPU_CYCLES:0", "below the minimum" },
		{ "TIMER:1000", "nanoseconds" },
		{ "CPU_CYCLES:100k", "not a whole number" },
		{ "CPU_CYCLES:-1", "not a whole number" },
		{ "CPU_CYCLES:9223372036854775808", "not a whole number" },
		{ "CPU_CYCLES:1000:1", "Invalid unit mask 1" },
		{ "CPU_CYCLES:1000:0:2", "0 or 1" },
		{ "CPU_CYCLES:1000:0:0:0", "would count nothing" },
		{ "CPU_CYCLES:1000:0:1:1:1", "too many fields" },
		{ ":1000", "no name" },
		{ "CPU_CYLCES", "did you mean CPU_CYCLES?" },
		{ "cache_misses", "did you mean cache-misses?" },
	};
	for (size_t i = 0; i < OP_COUNT_OF(cases); i++)
		ck_fails(parse(machine, cases[i][0]), cases[i][1]);
	struct op_spec spec;
	ck_fails(op_spec_parse(machine, "CPU_CYCLES:5000",
			       &(struct op_spec_rules){ .callgraph = true }, &spec),
		 "minimum 7500");
}
END_TEST

START_TEST(too_many_or_repeated_events_are_refused)
{
	OP_SCOPED(op_machine) a5 = of_type("arm/armv7-ca5");
	ck_ok(check(a5, "CPU_CYCLES,L1D_CACHE,INST_RETIRED,TIMER"));
	ck_fails(check(a5, "L1D_CACHE,INST_RETIRED,BR_PRED"), "has 2 besides its cycle counter");
	ck_fails(check(a5, "L1D_CACHE,DCACHE_ACCESS"), "same event");
	ck_fails(check(a5, "CPU_CYCLES:1000,cycles:2000"), "one cycle counter");
	OP_SCOPED(op_machine) sh = of_type("sh/sh7750");
	ck_fails(check(sh, "CPU_CYCLES,BRANCH,CALL"), "Not enough hardware counters");
}
END_TEST

UNIT_TESTS(an_x86_has_cpu_cycles_and_libpfm4s_encodings, cpu_lists_are_sorted_and_bad_ones_refused,
	   big_and_little_cores_get_their_own_pmu_and_codes,
	   midr_is_read_and_offline_cpus_keep_their_kind, old_kernels_list_one_identity_and_no_cpus,
	   pmus_that_list_no_cpus_are_matched_by_name,
	   an_armv7_driver_on_an_armv8_core_gets_no_code_that_it_would_cut,
	   a_pmu_on_cpu_0_alone_leaves_the_others_the_timer,
	   an_unknown_arm_core_gets_the_architectural_events_and_those_of_sysfs,
	   a_pmu_that_is_not_arms_design_gets_none_of_arms_codes,
	   superh_is_told_by_cpuinfo_with_or_without_sysfs,
	   with_no_pmu_the_default_is_the_timer_and_a_named_event_is_refused,
	   intels_hybrid_pmus_are_chosen_in_the_high_half,
	   sysfs_events_are_laid_out_by_their_formats, specs_are_completed_and_read_back,
	   bad_specs_say_what_is_wrong, too_many_or_repeated_events_are_refused)
