/* The polling of waits in /proc, of a real process among many threads that are made up. */
#include <sys/wait.h>

#include "daemon/source/waits/source.h"
#include "daemon/source/waits/state.h"
#include "testsuite/unit/unit.h"

enum {
	CROWD = 1000,
	FIRST_UNUSED_TID = 1 << 23 /* above any pid_max */
};

static struct op_live_request request = { .wait_threshold_ns = 10 * OP_MILLISECOND_NS };
static struct op_live live = { .request = &request };
static struct op_sampler sampler;
static struct op_order order;
static struct op_switches waits;

static struct op_error *identify(void *self, struct op_mapped_file *code, struct op_mapped_at where)
{
	return op_engine_identified(code, NULL, 0);
}

static void add_crowd(uint32_t first_tid, uint32_t count)
{
	for (uint32_t tid = first_tid; tid < first_tid + count; tid++)
		op_switches_thread(&waits, tid)->pid = tid;
}

static void begin(void)
{
	waits = (struct op_switches){ .live = &live,
				      .sampler = &sampler,
				      .order = &order,
				      .can.schedstat = op_thread_has_schedstat(),
				      .own_pid = (uint32_t)getpid(),
				      .others = OP_DETAIL_POLLED,
				      .running = true };
	ck_ok(op_engine_new(&(struct op_engine_config){ .host.identify = identify },
			    &waits.engine));
	ck_ok(op_waits_source.source.events(&(struct op_switches){ .live = &live }, waits.engine));
	add_crowd(FIRST_UNUSED_TID, CROWD);
}

static void end(void)
{
	op_engine_free(waits.engine);
	op_order_release(&order);
	op_table_release(&waits.threads);
	op_memory_reader_release(&waits.memory);
}

static struct op_error *consume(void *unused, const struct op_record *record)
{
	OP_TRY(op_waits_source.source.observe(&waits, record));
	return op_engine_consume(waits.engine, record);
}

static void tell(enum op_record_kind kind, pid_t pid)
{
	ck_ok(consume(NULL, &(struct op_record){ .kind = kind,
						 .pid = (uint32_t)pid,
						 .tid = (uint32_t)pid,
						 .parent_pid = 1,
						 .time_ns = op_switches_now_ns(&waits) }));
}

/* Its credit is enough for one visit of each kind. */
static void poll_once(void)
{
	waits.budget.polling_credit_ns = 2;
	ck_ok(op_switches_poll(&waits, false));
	ck_ok(op_order_deliver(&order, UINT64_MAX, consume, NULL));
}

/* It sleeps until *release is closed. */
static pid_t start_sleeper(int *release)
{
	int ends[2];
	ck_assert(!pipe(ends));
	const pid_t pid = fork();
	ck_assert_int_ge(pid, 0);
	if (!pid) {
		close(ends[1]);
		_exit((int)read(ends[0], &(char){ 0 }, 1));
	}
	close(ends[0]);
	*release = ends[1];
	while (op_thread_state((uint32_t)pid, (uint32_t)pid) != 'S')
		usleep(1000);
	return pid;
}

START_TEST(a_wait_in_a_short_lived_process_is_found_and_outlives_it)
{
	begin();
	int release;
	const pid_t pid = start_sleeper(&release);
	tell(OP_RECORD_FORK, pid);
	struct op_waiter *thread = op_switches_thread(&waits, (uint32_t)pid);
	ck_assert_uint_ne(thread->born_ns, 0);
	for (int reads = 0, found = 0; found < 3; found += thread->is_off) {
		ck_assert_int_lt(reads++, CROWD / 20);
		usleep(100000);
		thread->born_ns = op_switches_now_ns(&waits); /* however slowly this test runs */
		poll_once();
	}
	const uint64_t released_ns = op_switches_now_ns(&waits);
	close(release);
	ck_assert_int_eq(waitpid(pid, NULL, 0), pid);
	tell(OP_RECORD_EXIT, pid);

	ck_ok(op_engine_advance(waits.engine, op_switches_now_ns(&waits) + 60 * OP_SECOND_NS));
	const struct op_timeline *timeline = &op_engine_counts(waits.engine)->timeline;
	ck_assert_uint_eq(timeline->waits.count, 1);
	const struct op_wait *wait = timeline->waits.items;
	ck_assert_uint_eq(wait->waiter.thread.tid, pid);
	ck_assert_uint_ge(wait->end_ns - wait->start_ns, 200 * OP_MILLISECOND_NS);
	ck_assert_uint_le(wait->end_ns, released_ns);
	end();
}
END_TEST

START_TEST(young_threads_have_credit_of_their_own_and_stop_in_debt)
{
	begin();
	waits.budget.young_credit_ns = 1;
	for (int read = 0; read < 2; read++) {
		OP_VEC_EACH(thread, &waits.threads)
			thread->born_ns = op_switches_now_ns(&waits);
		ck_ok(op_switches_poll(&waits, false));
		/* The charge that follows each read, with nothing earned. */
		waits.budget.polling_credit_ns -= waits.budget.uncharged.polling_ns;
	}
	size_t visited = 0;
	OP_VEC_EACH(thread, &waits.threads)
		visited += thread->has_exited;
	ck_assert_uint_eq(visited, 1);
	ck_assert(waits.budget.young_credit_ns < 0);
	end();
}
END_TEST

START_TEST(exits_do_not_add_to_the_urgent_visits)
{
	begin();
	ck_ok(op_switches_begin_gap(&waits, op_switches_now_ns(&waits)));
	add_crowd(FIRST_UNUSED_TID + CROWD, CROWD);
	waits.threads.items[0].has_exited = waits.threads.items[CROWD].has_exited = true;
	op_switches_forget_threads(&waits);
	ck_assert_uint_eq(waits.urgent_visits, CROWD - 1);

	while (waits.urgent_visits)
		poll_once();
	OP_VEC_EACH(thread, &waits.threads)
		ck_assert(!thread->is_unsure);
	end();
}
END_TEST

UNIT_TESTS(a_wait_in_a_short_lived_process_is_found_and_outlives_it,
	   young_threads_have_credit_of_their_own_and_stop_in_debt,
	   exits_do_not_add_to_the_urgent_visits)
