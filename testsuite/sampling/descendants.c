/* Picking one process and its descendants from the samples of whole CPUs, on the scripted kernel.
 */
#include "daemon/source/rings/descendants.h"
#include "testsuite/unit/fake_board.h"

enum {
	STRANGER = 77,
	TARGET = 500,
	CHILD,
	GRANDCHILD
};

static void start(struct collector *c)
{
	fake_add_thread(TARGET, TARGET);
	ck_ok(collector_start(c, "TIMER:999999"));
}

static void list_in_proc(pid_t pid, pid_t parent)
{
	OP_AUTO_FREE char *path = op_text_format("/proc/%d/stat", pid);
	OP_AUTO_FREE char *line = op_text_format(
		"%d (x) R %d 0 0 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 99999999999 0\n", pid, parent);
	fake_write_file(path, line);
}

START_TEST(forks_are_followed_whichever_ring_is_read_first)
{
	ON(A53(NONE), .pid = TARGET);
	start(&c);
	fake_fork(1, TARGET, CHILD);
	fake_fork(0, CHILD, GRANDCHILD);
	fake_fork(0, STRANGER, STRANGER + 1);
	fake_map(0, STRANGER, "/private/program");
	RUN(.tid = GRANDCHILD, .ms = 30);
	RUN(.tid = STRANGER + 1, .ms = 30);
	RUN(.tid = 0, .ms = 30); /* outside our pid namespace */
	ck_ok(collector_monitor(&c));
	ck_assert_uint_eq(SAMPLES(&c, .pid = GRANDCHILD), 30);
	ck_assert_uint_eq(SAMPLES(&c, 0), 30);
	ck_assert_uint_eq(collector_count(&c, OP_RECORD_FORK), 2);
	ck_assert_uint_eq(collector_count(&c, OP_RECORD_MAPPING), 0);
	ck_assert_uint_eq(collector_count(&c, OP_RECORD_LEDGER), 0);
}
END_TEST

START_TEST(a_pid_belongs_only_while_a_descendant_holds_it)
{
	ON(A53(NONE), .pid = TARGET);
	start(&c);
	RUN(.tid = CHILD, .ip = 1, .ms = 10);
	fake_fork(1, TARGET, CHILD);
	RUN(.tid = CHILD, .ip = 2, .ms = 10);
	fake_fork(1, STRANGER, CHILD);
	fake_fork(0, CHILD, GRANDCHILD);
	RUN(.tid = CHILD, .ip = 3, .ms = 10);
	RUN(.tid = GRANDCHILD, .ip = 3, .ms = 10);
	ck_ok(collector_monitor(&c));
	fake_fork(1, TARGET, CHILD);
	RUN(.tid = CHILD, .ip = 2, .ms = 10);
	ck_ok(collector_monitor(&c));
	ck_assert_uint_eq(SAMPLES(&c, .ip = 2), 20);
	ck_assert_uint_eq(SAMPLES(&c, 0), 20);
}
END_TEST

START_TEST(a_child_whose_fork_was_lost_is_found_and_strangers_losses_are_not_ours)
{
	ON(A53(NONE), .pid = TARGET);
	fake.lockable_bytes = 4 * (size_t)sysconf(_SC_PAGESIZE);
	start(&c);
	RUN(.tid = STRANGER, .ms = 2000);
	fake_fork(0, TARGET, CHILD);
	list_in_proc(CHILD, TARGET);
	list_in_proc(STRANGER, 1);
	ck_ok(collector_monitor(&c));
	RUN(.tid = CHILD, .ms = 20);
	RUN(.tid = STRANGER, .ms = 20);
	ck_ok(collector_monitor(&c));
	ck_assert_uint_eq(SAMPLES(&c, .pid = CHILD), 20);
	ck_assert_uint_eq(SAMPLES(&c, 0), 20);
	ck_assert_uint_eq(collector_ledger(&c, OP_LEDGER_LOST_RING), 0);
	ck_assert_uint_eq(collector_ledger(&c, OP_LEDGER_GAPS), 1);
}
END_TEST

START_TEST(the_targets_part_of_a_loss_is_its_part_of_the_ring)
{
	ON(A53(NONE), .pid = TARGET);
	fake.lockable_bytes = 4 * (size_t)sysconf(_SC_PAGESIZE);
	start(&c);
	for (int turn = 0; turn < 1000; turn++) {
		RUN(.tid = TARGET, .ms = 1);
		RUN(.tid = STRANGER, .ms = 3);
	}
	ck_ok(collector_monitor(&c));
	ck_assert_uint_gt(collector_ledger(&c, OP_LEDGER_LOST_RING), 0);
	ck_near(SAMPLES(&c, 0) + collector_ledger(&c, OP_LEDGER_LOST_RING), 1000, 50);
}
END_TEST

START_TEST(a_round_period_drifts_against_the_schedulers_tick)
{
	ON(A53(NONE), .pid = TARGET);
	fake_add_thread(TARGET, TARGET);
	ck_ok(collector_start(&c, "TIMER:4000000"));
	for (int tick = 0; tick < 1000; tick++) {
		RUN(.tid = TARGET, .ms = 1);
		RUN(.tid = STRANGER, .ms = 3);
	}
	ck_ok(collector_monitor(&c));
	ck_near(SAMPLES(&c, 0), 250, 5);
}
END_TEST

static void charge_target(unsigned user_ms, unsigned kernel_ms)
{
	const long hz = sysconf(_SC_CLK_TCK);
	OP_AUTO_FREE char *line =
		op_text_format("500 (x) R 1 0 0 0 -1 0 0 0 0 0 %ld %ld 0 0 20 0 1 0 0 0\n",
			       user_ms * hz / 1000, kernel_ms * hz / 1000);
	fake_write_file("/proc/500/stat", line);
}

START_TEST(an_ordinary_users_cycles_in_the_kernel_are_not_sampled_unless_left_out)
{
	const struct op_perf_kernel *board = A53(WORKS);
	fake_add_thread(TARGET, TARGET);
	fake.paranoid = 2;
	for (int user_only = 0; user_only < 2; user_only++) {
		ON(board, .pid = TARGET);
		charge_target(0, 0);
		ck_ok(collector_start(&c, user_only ? "CPU_CYCLES:1000000:0:0:1"
						    : "CPU_CYCLES:1000000"));
		RUN(.tid = TARGET, .ms = 300);
		RUN(.tid = TARGET, .in_kernel = true, .ms = 200);
		charge_target(300, 200);
		ck_ok(collector_monitor(&c));
		ck_assert_uint_eq(SAMPLES(&c, 0), 300);
		ck_assert_uint_eq(collector_count(&c, OP_RECORD_UNSAMPLED), !user_only);
		ck_near(c.unsampled, user_only ? 0 : 200, 1);
	}
}
END_TEST

/* In /proc, as a process that started at boot. */
static void list_old_process(pid_t pid, pid_t parent, long children_s)
{
	OP_AUTO_FREE char *path = op_text_format("/proc/%d/stat", pid);
	OP_AUTO_FREE char *line =
		op_text_format("%d (x) S %d 0 0 0 -1 0 0 0 0 0 0 0 %ld 0 20 0 1 0 0 0\n", pid,
			       parent, children_s * sysconf(_SC_CLK_TCK));
	fake_write_file(path, line);
}

static uint64_t charged_s(struct op_descendants *set, const char *root, long children_s)
{
	struct op_cpu_time time;
	list_old_process(TARGET, 1, children_s);
	ck_ok(op_descendants_cpu_time(set, root, &time));
	return time.user_ns / 1000000000;
}

START_TEST(a_server_is_charged_for_its_new_children_and_not_for_its_older_ones)
{
	const char *root = A53(NONE)->root;
	OP_LOCAL(op_descendants) set = { 0 };
	list_old_process(TARGET, 1, 0);
	list_old_process(CHILD, TARGET, 0);
	ck_ok(op_descendants_add_target(&set, TARGET, false));
	ck_ok(op_descendants_scan(&set, root));
	ck_assert_uint_eq(charged_s(&set, root, 0), 0);
	ck_assert_uint_eq(charged_s(&set, root, 2), 2);
	fake_write_file("/proc/501/stat", ""); /* the older child is waited for */
	ck_assert_uint_eq(charged_s(&set, root, 1002), 2);
	ck_assert_uint_eq(charged_s(&set, root, 1005), 5);
}
END_TEST

START_TEST(a_target_that_another_waits_for_is_charged_once)
{
	const char *root = A53(NONE)->root;
	OP_LOCAL(op_descendants) set = { 0 };
	list_old_process(TARGET, 1, 0);
	list_old_process(CHILD, TARGET, 1000);
	ck_ok(op_descendants_add_target(&set, TARGET, false));
	ck_ok(op_descendants_add_target(&set, CHILD, false));
	ck_ok(op_descendants_scan(&set, root));
	ck_assert_uint_eq(charged_s(&set, root, 2), 1002);
	fake_write_file("/proc/501/stat", "");
	ck_assert_uint_eq(charged_s(&set, root, 1002), 1002);
	ck_assert_uint_eq(charged_s(&set, root, 1005), 1005);
}
END_TEST

START_TEST(a_process_that_has_left_a_list_belongs_for_one_more_pass)
{
	OP_LOCAL(op_descendants) set = { 0 };
	ck_ok(op_descendants_add_listed(&set, CHILD));
	for (int list = 0; list < 4; list++) {
		ck_ok(op_descendants_add_listed(&set, TARGET));
		op_descendants_drop_unlisted(&set);
		ck_assert(op_descendants_hold(&set, TARGET, 1));
		ck_assert(op_descendants_hold(&set, CHILD, 1) == (list < 2));
	}
}
END_TEST

START_TEST(a_commands_name_cannot_pass_for_its_times)
{
	struct op_process_stat stat;
	const char *line =
		"9 (a) X 1 2\n) S 42 9 9 0 -1 4 0 0 0 0 100 200 300 400 20 0 1 0 700 8\n";
	ck_assert(op_process_stat_parse(line, &stat));
	ck_assert(stat.parent_pid == 42 && !stat.reaped);
	ck_assert_uint_eq(stat.children.kernel_ns, 4 * stat.own.user_ns);
	ck_assert_uint_eq(stat.started_ns, 7 * stat.own.user_ns);
	for (size_t length = 0; length < strlen(line) - strlen("700 8\n"); length++) {
		OP_AUTO_FREE char *cut = strndup(line, length);
		ck_assert(!op_process_stat_parse(cut, &stat));
	}
}
END_TEST

UNIT_TESTS(forks_are_followed_whichever_ring_is_read_first,
	   a_pid_belongs_only_while_a_descendant_holds_it,
	   a_child_whose_fork_was_lost_is_found_and_strangers_losses_are_not_ours,
	   the_targets_part_of_a_loss_is_its_part_of_the_ring,
	   an_ordinary_users_cycles_in_the_kernel_are_not_sampled_unless_left_out,
	   a_server_is_charged_for_its_new_children_and_not_for_its_older_ones,
	   a_target_that_another_waits_for_is_charged_once,
	   a_process_that_has_left_a_list_belongs_for_one_more_pass,
	   a_round_period_drifts_against_the_schedulers_tick,
	   a_commands_name_cannot_pass_for_its_times)
