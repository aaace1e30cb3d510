/* ocount on PMUs that we cannot have. */
#include <errno.h>

#include "daemon/ocount/print.h"
#include "testsuite/unit/fake_sysfs.h"
#include "testsuite/unit/unit.h"

static struct {
	struct op_perf_attr attr;
	int cpu;
	uint64_t reading[3]; /* value, time enabled, time running */
	bool enabled, closed;
} opened[16];
static int open_count;
static bool refuse_hardware, refuse_guests;

static int fake_open(const struct op_perf_attr *attr, pid_t pid, int cpu, int group_fd)
{
	(void)pid, (void)group_fd;
	if (refuse_hardware && attr->type != OP_PERF_TYPE_SOFTWARE) {
		errno = ENOENT;
		return -1;
	}
	if (refuse_guests && !(attr->flags & OP_PERF_EXCLUDE_GUEST)) {
		errno = EINVAL;
		return -1;
	}
	opened[open_count].attr = *attr;
	opened[open_count].cpu = cpu;
	return open_count++;
}

static ssize_t fake_read(int fd, void *out, size_t size)
{
	memcpy(out, opened[fd].reading, size);
	return (ssize_t)size;
}

static int fake_close(int fd)
{
	opened[fd].closed = true;
	return 0;
}

static int fake_ioctl(int fd, unsigned long request, unsigned long argument)
{
	(void)argument;
	opened[fd].enabled = request == OP_PERF_IOC_ENABLE;
	return 0;
}

static struct op_perf_kernel kernel = {
	.open = fake_open, .read = fake_read, .close = fake_close, .ioctl = fake_ioctl
};

struct run {
	struct op_machine *machine;
	struct op_count_request request;
	struct op_counters counters;
	struct op_buffer text;
};

static void run_release(struct run *run)
{
	op_counters_release(&run->counters);
	op_machine_free(run->machine);
	op_count_request_release(&run->request);
	op_buffer_release(&run->text);
}

static struct op_error *start(struct run *run, const char *event, bool one_thread)
{
	run->machine = fake_sysfs_detect();
	kernel.root = unit_scratch_dir();
	struct op_spec spec;
	OP_TRY(op_spec_parse(run->machine, event, &(struct op_spec_rules){ .counting = true },
			     &spec));
	OP_TRY(op_vec_push(&run->request.specs, spec));
	OP_TRY(op_cpus_online(unit_scratch_dir(), &run->request.cpus));
	if (one_thread)
		OP_TRY(op_vec_push(&run->request.threads, 77));
	run->counters = (struct op_counters){ &kernel, run->machine, .request = &run->request };
	return op_counters_open(&run->counters);
}

static void set_reading(int fd, uint64_t value, uint64_t enabled_ns, uint64_t running_ns)
{
	memcpy(opened[fd].reading, (uint64_t[]){ value, enabled_ns, running_ns }, 24);
}

static void expect_printed(struct run *run, const char *in_table, const char *brief)
{
	ck_ok(op_counters_take(&run->counters));
	op_buffer_truncate(&run->text, 0);
	op_count_print_table(&run->counters, "it", &run->text);
	ck_assert_msg(strstr(op_buffer_text(&run->text), in_table), "%s", run->text.bytes);
	op_buffer_truncate(&run->text, 0);
	op_count_print_brief(&run->counters, &run->text);
	ck_assert_str_eq(op_buffer_text(&run->text), brief);
}

static bool has_note(const struct run *run, const char *words)
{
	return run->counters.notes.count == 1 && strstr(run->counters.notes.items[0], words);
}

static void one_a53(void)
{
	fake_sysfs_arm(0x41, (const unsigned[]){ 0xd03 }, 1);
	fake_sysfs_pmu("armv8_pmuv3", 8, "0\n");
}

START_TEST(a_thread_that_moves_between_big_and_little_is_summed_and_not_scaled)
{
	fake_sysfs_big_little();
	OP_LOCAL(run) run = { 0 };
	ck_ok(start(&run, "CPU_CYCLES", true));
	ck_assert_int_eq(open_count, 4);
	for (int cpu = 0; cpu < 4; cpu++) {
		ck_assert(opened[cpu].cpu == cpu && opened[cpu].attr.type == (cpu < 2 ? 8U : 9U));
		set_reading(cpu, cpu == 0 ? 1000 : 0, 100, cpu == 0 ? 40 : 0);
	}
	set_reading(3, 1234000, 100, 60);
	expect_printed(&run, "(actual) for it:", "CPU_CYCLES,1235000,100.00\n");
}
END_TEST

START_TEST(an_event_of_the_little_cores_alone_is_not_made_up_for)
{
	fake_sysfs_big_little();
	OP_LOCAL(run) run = { 0 };
	ck_ok(start(&run, "EXT_SNOOP", true));
	ck_assert(has_note(&run, "not counted on CPUs 2-3"));
	set_reading(0, 500, 100, 25);
	expect_printed(&run, "(actual)", "EXT_SNOOP,500,25.00\n");
}
END_TEST

START_TEST(an_event_that_waited_for_a_counter_is_scaled_and_says_so)
{
	one_a53();
	OP_LOCAL(run) run = { 0 };
	ck_ok(start(&run, "L1D_CACHE", true));
	set_reading(0, 1000, 100, 25);
	expect_printed(&run, "(scaled)", "L1D_CACHE,4000,25.00\n");
	set_reading(0, 1000, 200, 25);
	expect_printed(&run, "not counted", "L1D_CACHE,0,0.00\n");
	set_reading(0, 1001000, 300, 125);
	expect_printed(&run, "\tL1D_CACHE                1,000,000                100.00\n",
		       "L1D_CACHE,1000000,100.00\n");
}
END_TEST

START_TEST(only_the_default_event_gives_way_to_the_timer)
{
	one_a53();
	refuse_hardware = true;
	OP_LOCAL(run) named = { 0 };
	ck_fails(start(&named, "CPU_CYCLES", true), "cannot open event CPU_CYCLES");
	OP_LOCAL(run) run = { 0 };
	ck_ok(start(&run, "default", true));
	ck_assert(has_note(&run, "counting TIMER"));
	set_reading(0, 5, 5, 5);
	expect_printed(&run, "TIMER", "TIMER,5,100.00\n");
}
END_TEST

START_TEST(guests_are_left_out_only_where_the_pmu_insists)
{
	one_a53();
	OP_LOCAL(run) usual = { 0 };
	ck_ok(start(&usual, "CPU_CYCLES", true));
	ck_assert(!(opened[0].attr.flags & OP_PERF_EXCLUDE_GUEST));
	refuse_guests = true;
	OP_LOCAL(run) apple = { 0 };
	ck_ok(start(&apple, "CPU_CYCLES", true));
	set_reading(1, 700, 1, 1);
	expect_printed(&apple, "CPU_CYCLES", "CPU_CYCLES,700,100.00\n");
}
END_TEST

START_TEST(a_dead_pmu_is_pointed_out)
{
	one_a53();
	OP_LOCAL(run) run = { 0 };
	ck_ok(start(&run, "CPU_CYCLES", true));
	set_reading(0, 0, 100, 100);
	expect_printed(&run, "CPU_CYCLES", "CPU_CYCLES,0,100.00\n");
	ck_assert(has_note(&run, "never moved"));
}
END_TEST

START_TEST(superh_counts_whole_cpus_only_and_across_a_wrap)
{
	fake_sysfs_file("proc/cpuinfo", "cpu family\t: sh4a\n");
	OP_LOCAL(run) program = { 0 };
	ck_fails(start(&program, "CPU_CYCLES", true), "--system-wide");
	OP_LOCAL(run) run = { 0 };
	ck_ok(start(&run, "CPU_CYCLES", false));
	set_reading(0, 4000000000, 1, 1);
	ck_ok(op_counters_poll(&run.counters));
	set_reading(0, 4, 2, 2);
	expect_printed(&run, "4,294,967,300", "CPU_CYCLES,4294967300,100.00\n");
}
END_TEST

static void set_online(const char *list)
{
	fake_sysfs_file("sys/devices/system/cpu/online", list);
}

START_TEST(a_cpu_that_comes_online_is_counted_with_its_own_pmu_if_all_were_asked_for)
{
	fake_sysfs_big_little();
	set_online("0\n");
	OP_LOCAL(run) run = { 0 };
	ck_ok(start(&run, "CPU_CYCLES", false));
	set_online("0,2\n");
	set_reading(0, 10, 1, 1);
	ck_ok(op_counters_follow_hotplug(&run.counters));
	ck_assert_int_eq(open_count, 1);

	run.request.any_cpu = true;
	set_reading(0, 20, 2, 2);
	ck_ok(op_counters_follow_hotplug(&run.counters));
	ck_assert(opened[1].cpu == 2 && opened[1].attr.type == 9 && opened[1].enabled);
	set_reading(0, 30, 3, 3);
	set_reading(1, 500, 1, 1);
	ck_ok(op_counters_follow_hotplug(&run.counters));
	ck_assert_int_eq(open_count, 2);
	expect_printed(&run, "530", "CPU_CYCLES,530,100.00\n");
	ck_assert(has_note(&run, "CPU 2 came online"));
}
END_TEST

START_TEST(a_cpu_that_comes_back_keeps_its_count_and_goes_on)
{
	fake_sysfs_big_little();
	set_online("0-1\n");
	OP_LOCAL(run) run = { 0 };
	ck_ok(start(&run, "CPU_CYCLES", false));
	set_online("0\n");
	set_reading(1, 700, 1, 1);
	for (uint64_t time_ns = 1; time_ns <= 3; time_ns++) {
		ck_assert_int_eq(open_count, 2);
		if (time_ns == 3)
			set_online("0-1\n");
		set_reading(0, 0, time_ns, time_ns);
		ck_ok(op_counters_follow_hotplug(&run.counters));
	}
	ck_assert(opened[1].closed && opened[2].cpu == 1 && opened[2].enabled);
	set_reading(2, 42, 1, 1);
	expect_printed(&run, "742", "CPU_CYCLES,742,100.00\n");
}
END_TEST

UNIT_TESTS(a_cpu_that_comes_online_is_counted_with_its_own_pmu_if_all_were_asked_for,
	   a_cpu_that_comes_back_keeps_its_count_and_goes_on,
	   a_thread_that_moves_between_big_and_little_is_summed_and_not_scaled,
	   an_event_of_the_little_cores_alone_is_not_made_up_for,
	   an_event_that_waited_for_a_counter_is_scaled_and_says_so,
	   only_the_default_event_gives_way_to_the_timer, a_dead_pmu_is_pointed_out,
	   guests_are_left_out_only_where_the_pmu_insists,
	   superh_counts_whole_cpus_only_and_across_a_wrap)
