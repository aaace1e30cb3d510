/* The sampler on this machine's own kernel. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "libop/base/clock.h"
#include "testsuite/unit/collector.h"
#include "testsuite/unit/unit.h"

/* Timers count time that a hypervisor steals, and skip periods that it makes them miss. */
#define ck_about(value, expected)                                                     \
	ck_assert_msg((value) > (expected) / 3 && (value) < 3 * (uint64_t)(expected), \
		      #value " is %llu", (unsigned long long)(value))

static bool may_sample(pid_t pid, int cpu)
{
	const struct op_perf_attr attr = { .type = OP_PERF_TYPE_SOFTWARE,
					   .flags = OP_PERF_DISABLED | OP_PERF_EXCLUDE_KERNEL };
	OP_AUTO_CLOSE int fd = op_perf_real_kernel.open(&attr, pid, cpu, -1);
	return fd >= 0;
}

#define NEEDS(condition, reason) ((condition) ? (void)0 : unit_skip(reason))
#define NEEDS_OWN_EVENTS() NEEDS(may_sample(0, -1), "perf_event_open is not allowed")
#define NEEDS_CPU_EVENTS() NEEDS(may_sample(-1, 0), "sampling the whole system needs root")

/* Rings count against their user's locked memory, so the user is one that no other test has. */
static void give_up_root(void)
{
	const uid_t user = 30000 + (uid_t)getpid() % 30000;
	if (!getuid())
		ck_assert(!setgid(user) && !setuid(user) && !prctl(PR_SET_DUMPABLE, 1));
}

static void spin(uint64_t ms)
{
	const uint64_t end_ns = op_clock_ns(CLOCK_THREAD_CPUTIME_ID) + ms * OP_MILLISECOND_NS;
	while (op_clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		for (volatile int i = 0; i < 50000; i++)
			;
}

/* A child that says when it is ready, and then waits to be let go. */
struct child {
	pid_t pid;
	int go;
};

static int ready_fd, go_fd;

static void wait_for_go(void)
{
	char byte;
	if (read(go_fd, &byte, 1) < 0)
		_exit(1);
}

static void be_ready(void)
{
	close(ready_fd);
	wait_for_go();
}

static struct child start_child(void (*body)(void))
{
	int ready[2], go[2];
	ck_assert(!pipe2(ready, O_CLOEXEC) && !pipe2(go, O_CLOEXEC));
	const pid_t pid = fork();
	if (!pid) {
		close(go[1]);
		ready_fd = ready[1];
		go_fd = go[0];
		body();
		_exit(0);
	}
	close(ready[1]);
	close(go[0]);
	char byte;
	ck_assert_int_eq(read(ready[0], &byte, 1), 0);
	close(ready[0]);
	return (struct child){ pid, go[1] };
}

static void finish_child(struct collector *c, struct child child)
{
	close(child.go);
	int status;
	while (!waitpid(child.pid, &status, WNOHANG)) {
		ck_ok(collector_monitor(c));
		usleep(20000);
	}
	ck_assert_int_eq(status, 0);
	ck_ok(collector_monitor(c));
}

static void spin_then_exec(void)
{
	be_ready();
	prctl(PR_SET_NAME, "renamed");
	spin(100);
	execl("/bin/sh", "sh", "-c", ":", (char *)NULL);
	_exit(1);
}

static size_t records_of(const struct collector *c, pid_t pid, enum op_record_kind kind)
{
	size_t count = 0;
	OP_VEC_EACH(record, &c->records)
		count += record->kind == kind && record->pid == (uint32_t)pid;
	return count;
}

START_TEST(whole_system_sees_a_process_from_fork_to_exit)
{
	NEEDS_CPU_EVENTS();
	OP_LOCAL(collector) c = { 0 };
	const uint64_t start_ns = op_clock_ns(CLOCK_MONOTONIC);
	ck_ok(collector_start(&c, "TIMER"));
	const struct child child = start_child(spin_then_exec);
	finish_child(&c, child);
	ck_about(SAMPLES(&c, .pid = (uint32_t)child.pid), 100);
	if (c.tracking_breaks) /* a very busy machine, and it was said */
		return;
	ck_assert_uint_eq(records_of(&c, child.pid, OP_RECORD_FORK), 1);
	ck_assert_uint_eq(records_of(&c, child.pid, OP_RECORD_EXEC), 1);
	ck_assert_uint_ge(records_of(&c, child.pid, OP_RECORD_MAPPING), 1);
	ck_assert_uint_eq(records_of(&c, child.pid, OP_RECORD_EXIT), 1);
	ck_assert_uint_ge(c.records.items[0].time_ns, start_ns - OP_MILLISECOND_NS);
	ck_assert_uint_le(c.order.latest_ns, op_clock_ns(CLOCK_MONOTONIC) + OP_MILLISECOND_NS);
}
END_TEST

START_TEST(sampling_can_wait_for_exec)
{
	NEEDS_OWN_EVENTS();
	const struct child child = start_child(spin_then_exec);
	OP_LOCAL(collector) c = { .request = { .pid = child.pid, .start_on_exec = true } };
	ck_ok(collector_start(&c, "TIMER"));
	finish_child(&c, child);
	ck_assert_uint_lt(SAMPLES(&c, 0), 50);
	ck_assert_uint_eq(collector_count(&c, OP_RECORD_EXEC), 1);
	ck_assert_uint_ge(collector_count(&c, OP_RECORD_MAPPING), 1);

	const struct pollfd *fds; /* nothing is left to spin on */
	for (size_t i = op_rings_source.source.descriptors(c.sampler, &fds); i--;) {
		struct pollfd fd = { .fd = fds[i].fd };
		ck_assert_int_eq(poll(&fd, 1, 0), 0);
	}
}
END_TEST

static void *worker(void *ms)
{
	wait_for_go();
	if (ms)
		spin(*(const uint64_t *)ms);
	return NULL;
}

static void threads_and_a_grandchild(void)
{
	static uint64_t ms = 100;
	pthread_t thread;
	pthread_create(&thread, NULL, worker, &ms);
	be_ready();
	const pid_t grandchild = fork();
	if (!grandchild) {
		spin(100);
		_exit(0);
	}
	waitpid(grandchild, NULL, 0);
	pthread_join(thread, NULL);
}

START_TEST(one_process_without_root_brings_its_threads_and_children)
{
	give_up_root();
	ck_assert(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 0, 0 }));
	NEEDS_OWN_EVENTS();
	const struct child child = start_child(threads_and_a_grandchild);
	OP_LOCAL(collector) c = {
		.request = { .pid = child.pid, .stack_depth = 127, .unwind = OP_SETTING_UNWIND_FP }
	};
	OP_SCOPED(op_error) err = collector_start(&c, "TIMER");
	NEEDS(!err || err->errnum != ENOBUFS, "other profilers hold this user's locked memory");
	ck_ok(OP_MOVE(err));
	finish_child(&c, child);
	const uint64_t in_threads = SAMPLES(&c, .pid = (uint32_t)child.pid);
	ck_about(in_threads, 100);
	ck_about(SAMPLES(&c, 0) - in_threads, 100);
	if (op_perf_sysctl(&op_perf_real_kernel, "perf_event_paranoid", 0) == 2) {
		ck_assert(collector_noted(&c, "Only user code"));
		ck_assert(!collector_newest_event(&c)->kernel);
	}
}
END_TEST

static void six_hundred_threads(void)
{
	static uint64_t ms = 100;
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	pthread_t last;
	for (int i = 1; i <= 600; i++)
		if (pthread_create(&last, &small, worker, i == 600 ? &ms : NULL))
			_exit(1);
	be_ready();
	pthread_join(last, NULL);
}

START_TEST(many_threads_raise_the_file_limit)
{
	give_up_root(); /* root needs no descriptor for each thread */
	NEEDS_OWN_EVENTS();
	struct rlimit files;
	ck_assert(!getrlimit(RLIMIT_NOFILE, &files));
	NEEDS(files.rlim_max / 1300 > (rlim_t)sysconf(_SC_NPROCESSORS_ONLN),
	      "the hard limit on files is too low");
	files.rlim_cur = 256;
	ck_assert(!setrlimit(RLIMIT_NOFILE, &files));
	const struct child child = start_child(six_hundred_threads);
	OP_LOCAL(collector) c = { .request = { .pid = child.pid } };
	ck_ok(collector_start(&c, "TIMER"));
	finish_child(&c, child);
	ck_assert_uint_gt(SAMPLES(&c, 0) - SAMPLES(&c, .tid = (uint32_t)child.pid), 33);
}
END_TEST

static void spin_three_tenths(void)
{
	be_ready();
	spin(300);
}

START_TEST(time_stamp_counter_is_read_on_a_timer)
{
	NEEDS_CPU_EVENTS();
	NEEDS(!access("/sys/bus/event_source/devices/msr/events/tsc", F_OK), "there is no msr PMU");
	const struct child child = start_child(spin_three_tenths);
	OP_LOCAL(collector) c = { .request = { .pid = child.pid } };
	ck_ok(collector_start(&c, "msr/tsc/:100000 TIMER:1000000"));
	finish_child(&c, child);
	ck_assert_int_eq(op_sampler_event(c.sampler, 0)->sampling, OP_SAMPLING_TIMER_LED);
	const struct op_tally tsc = collector_tally(&c, (struct sample_filter){ .event = 1 });
	ck_assert_uint_eq(tsc.period, tsc.samples * 100000);
	ck_assert_uint_eq(tsc.samples, SAMPLES(&c, .event = 1, .pid = (uint32_t)child.pid));
	ck_about(SAMPLES(&c, .event = 2), 300);
	ck_about(tsc.period, 300 * UINT64_C(2500000)); /* between 0.8 and 7.5 GHz */
}
END_TEST

static void touch_pages(int pages)
{
	const size_t size = (size_t)sysconf(_SC_PAGESIZE);
	volatile char *page =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (int i = 0; i < pages; i++) {
		*page = 1;
		madvise((void *)page, size, MADV_DONTNEED);
	}
}

static void fault_often(void)
{
	be_ready();
	touch_pages(100000);
}

static void *map_small_rings(int fd, size_t size)
{
	errno = EPERM;
	return size > 2 * (size_t)sysconf(_SC_PAGESIZE) ? NULL : op_perf_real_kernel.map(fd, size);
}

START_TEST(every_sample_is_delivered_or_counted_as_lost)
{
	NEEDS_OWN_EVENTS();
	const struct op_perf_attr attr = { .type = OP_PERF_TYPE_SOFTWARE,
					   .read_format = OP_PERF_FORMAT_LOST,
					   .flags = OP_PERF_EXCLUDE_KERNEL };
	OP_AUTO_CLOSE int fd = op_perf_real_kernel.open(&attr, 0, -1, -1);
	NEEDS(fd >= 0, "this kernel cannot count a final loss");
	const struct child child = start_child(fault_often);
	OP_LOCAL(collector) c = { .request = { .pid = child.pid } };
	struct op_perf_kernel cramped = op_perf_real_kernel;
	cramped.map = map_small_rings;
	c.request.kernel = &cramped;
	ck_ok(collector_start(&c, "page-faults:20"));
	close(child.go);
	waitpid(child.pid, NULL, 0);
	op_sampler_stop(c.sampler);
	ck_ok(collector_monitor(&c));
	const uint64_t lost = c.ledger[0][OP_LEDGER_LOST_RING];
	ck_assert_uint_gt(lost, 0);
	ck_assert_uint_ge(SAMPLES(&c, 0) + lost, 5000 - (uint64_t)sysconf(_SC_NPROCESSORS_ONLN));
	ck_assert_uint_le(SAMPLES(&c, 0) + lost, 5020);
}
END_TEST

UNIT_TESTS(whole_system_sees_a_process_from_fork_to_exit, sampling_can_wait_for_exec,
	   one_process_without_root_brings_its_threads_and_children,
	   many_threads_raise_the_file_limit, time_stamp_counter_is_read_on_a_timer,
	   every_sample_is_delivered_or_counted_as_lost)
