/* The doctor on scripted hardware. */
#include "daemon/doctor/doctor.h"
#include "testsuite/unit/fake_kernel.h"
#include "testsuite/unit/unit.h"

/* The findings, with each run of white space as one blank. */
static char findings[4096];

static struct op_error *examine(const struct op_perf_kernel *kernel)
{
	fake_add_thread(getpid(), getpid());
	char text[sizeof findings] = "";
	FILE *out = fmemopen(text, sizeof text - 1, "w");
	struct op_error *err = op_doctor_examine(kernel, out);
	ck_assert_int_eq(fclose(out), 0);
	size_t length = 0;
	for (const char *word = strtok(text, " \n"); word; word = strtok(NULL, " \n"))
		length +=
			(size_t)snprintf(findings + length, sizeof findings - length, "%s ", word);
	return err;
}

#define ck_found(words) \
	ck_assert_msg(strstr(findings, (words)), "no '%s' in: %s", (words), findings)

START_TEST(each_kind_of_pmu_gets_its_own_finding)
{
	const struct op_perf_kernel *board = fake_board(0x41, 0xd03, FAKE_PMU_WORKS);
	ck_ok(examine(board));
	ck_found("ok PMU armv8_pmuv3_0 on CPU 0-1: ARM Cortex-A53");
	ck_found("count and interrupt");
	ck_found("ok Whole system `opcontrol --start` will sample CPU_CYCLES on 2 CPUs");

	fake.pmu[0] = fake.pmu[1] = FAKE_PMU_NO_INTERRUPT;
	ck_ok(examine(board));
	ck_found("count, but have no interrupt");
	ck_found("limited Whole system");

	fake.pmu[0] = fake.pmu[1] = FAKE_PMU_SILENT;
	ck_ok(examine(board));
	ck_found("the interrupt never comes");

	fake.pmu[0] = fake.pmu[1] = FAKE_PMU_DEAD;
	ck_ok(examine(board));
	ck_found("open, but stay at 0");
	ck_found("will sample TIMER");
}
END_TEST

START_TEST(closed_machine_is_an_error_that_names_the_way_in)
{
	const struct op_perf_kernel *board = fake_board(0x41, 0xd03, FAKE_PMU_NONE);
	fake.paranoid = 3;
	fake_write_file("/proc/sys/kernel/perf_event_paranoid", "3\n");
	fake_write_file("/proc/sys/kernel/kptr_restrict", "2\n");
	fake_write_file("/proc/kallsyms", "00000000 T _text\n");
	ck_fails(examine(board), "nothing can be profiled");
	ck_found("missing PMU");
	ck_found("`sysctl kernel.perf_event_paranoid=2`");
	ck_found("`sysctl kernel.kptr_restrict=1`");
}
END_TEST

START_TEST(old_kernel_is_named_as_such)
{
	const struct op_perf_kernel *board = fake_board(0x41, 0xc09, FAKE_PMU_NONE);
	fake.linux_3_10 = true;
	fake_write_file("/proc/kallsyms", "00000000 A per_cpu\nc0008000 T _text\n");
	ck_ok(examine(board));
	ck_found("limited Tracking");
	ck_found("ok Kernel symbols");
	ck_found("missing Timer it opens, but no sample came");
}
END_TEST

UNIT_TESTS(each_kind_of_pmu_gets_its_own_finding, closed_machine_is_an_error_that_names_the_way_in,
	   old_kernel_is_named_as_such)
