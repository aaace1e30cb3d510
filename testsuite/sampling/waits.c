/* The engine's waits, from made-up switches on a made-up machine. */
#include <math.h>

#include "libop/base/clock.h"
#include "libop/engine/source.h"
#include "libop/model/log_timeline.h"
#include "libop/model/merge.h"
#include "libop/names/wait_stacks.h"
#include "testsuite/unit/unit.h"

#define KERNEL UINT64_C(0xffff000000000000)
#define US UINT64_C(1000)
#define MS OP_MILLISECOND_NS
#define START_NS (1000 * OP_SECOND_NS)

enum {
	PID = 100,
	A = 101,
	B = 102,
	C = 103,
	TEXT = 0x10000,
	SYMBOL_BYTES = 16,
	ALL = -1
};

/* clang-format off */
static const char *const symbols[] = {
	"perf_trace_sched_switch", "__schedule", "schedule", "schedule_timeout", "io_schedule",
	"futex_wait_queue", "ep_poll", "folio_wait_bit_common", "rwsem_down_read_slowpath",
	"handle_mm_fault", "exit_to_user_mode_loop", "asm_sysvec_apic_timer_interrupt",
	"__cond_resched", "clear_huge_page", "do_signal_stop", "some_driver_ioctl", "worker_thread",
	"kthread", "__mutex_lock.constprop.0", "try_to_wake_up", "hrtimer_wakeup", "futex_wake",
	"do_syscall_64", "wait_for_completion_io",
};
/* clang-format on */

static struct op_engine *engine;
static struct op_session session; /* all flushes so far */
static uint64_t now_ns, flushed_ns, flushes, seed;

static struct {
	bool slow; /* leaves questions unanswered */
	struct op_mapped_file *unanswered;
	unsigned rule_questions;
} host;

/* Each check that passes is a write to a file. */
#define QUIETLY(call)                           \
	do {                                    \
		struct op_error *err_ = (call); \
		if (err_)                       \
			ck_ok(err_);            \
	} while (0)

static uint64_t random_below(uint64_t limit)
{
	seed = seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (seed >> 24) % limit;
}

static struct op_error *answer(struct op_mapped_file *code)
{
	struct op_image image = { 0 };
	op_identity_set_build_id(&image.identity, (const uint8_t *)&code->file.inode, 8);
	return op_engine_identified(code, &image, 0);
}

static struct op_error *identify(void *self, struct op_mapped_file *code, struct op_mapped_at where)
{
	if (!host.slow)
		return answer(code);
	host.unanswered = op_mapped_file_hold(code);
	return NULL;
}

static struct op_error *rules(void *self, struct op_mapped_file *code, uint64_t offset,
			      struct op_mapped_at where, const struct op_rule_page **page)
{
	static const struct op_rule_page unread = { .unread = true };
	host.rule_questions++;
	*page = &unread;
	return NULL;
}

static void feed(struct op_record record)
{
	record.time_ns = now_ns;
	QUIETLY(op_engine_consume(engine, &record));
}

static void task(enum op_record_kind kind, uint32_t tid)
{
	feed((struct op_record){ .kind = kind, .pid = PID, .tid = tid, .parent_pid = PID });
}

static void run_program(const char *path, uint64_t inode)
{
	feed((struct op_record){
		.kind = OP_RECORD_EXEC, .pid = PID, .tid = PID, .name = path + 1 });
	feed((struct op_record){ .kind = OP_RECORD_MAPPING,
				 .pid = PID,
				 .tid = PID,
				 .mapping = { TEXT, 0x10000, 0, { .inode = inode }, path } });
}

static void begin(struct op_engine_config config)
{
	op_engine_free(engine);
	op_session_release(&session);
	flushed_ns = now_ns = START_NS;
	config.host = (struct op_engine_host){ .identify = identify, .rules = rules };
	config.files_never_change = config.logs_samples = true;
	ck_ok(op_engine_new(&config, &engine));
	ck_ok(op_engine_add_waits(engine, 10 * MS, NULL));
	OP_SCOPED(op_mapped_file) kernel = op_mapped_file_new(OP_IMAGE_KERNEL, "/kernel");
	kernel->state = OP_MAPPED_IDENTIFIED;
	for (size_t i = 0; i < OP_COUNT_OF(symbols); i++)
		QUIETLY(op_image_add_symbol(&kernel->image, i * SYMBOL_BYTES, SYMBOL_BYTES,
					    symbols[i]));
	ck_ok(op_engine_map_kernel(engine,
				   (struct op_mapping){ KERNEL, KERNEL + 0x1000, 0, kernel }));
	run_program("/app", 1);
}

static void begin_usual(void)
{
	begin((struct op_engine_config){ 0 });
}

static void catch_up(void)
{
	QUIETLY(op_engine_advance(engine, now_ns));
	QUIETLY(op_engine_caught_up(engine, now_ns));
}

static void flush(void)
{
	catch_up();
	OP_LOCAL(op_session) cut = { 0 };
	const struct op_span span = { .first_sequence = flushes,
				      .last_sequence = flushes,
				      .start_boot_ns = flushed_ns,
				      .end_boot_ns = now_ns };
	flushes++;
	flushed_ns = now_ns;
	QUIETLY(op_engine_cut(engine, &(struct op_recording){ 0 }, &span, &cut));
	QUIETLY(op_wait_stacks_refine(&cut, NULL, NULL));
	QUIETLY(op_log_to_timeline(&cut, OP_THINNING_NONE, SIZE_MAX));
	QUIETLY(op_session_add(&session, &cut));
}

/* A record whose kernel frames are the names in `stack`, called from that offset of /app. */
static struct op_record placed(enum op_record_kind kind, uint32_t tid, uint16_t flags,
			       const char *stack, uint64_t offset)
{
	static uint64_t chain[32];
	struct op_record record = { .kind = kind, .pid = PID, .tid = tid, .sched.flags = flags };
	if (!stack)
		return record;
	uint32_t length = 0;
	chain[length++] = OP_CHAIN_KERNEL;
	for (size_t size; (size = strcspn(stack, " ")); stack += size + (stack[size] == ' ')) {
		size_t i = 0;
		while (strlen(symbols[i]) != size || strncmp(symbols[i], stack, size) != 0)
			i++;
		chain[length++] = KERNEL + i * SYMBOL_BYTES + 8;
	}
	chain[length++] = OP_CHAIN_USER;
	chain[length++] = TEXT + offset;
	chain[length++] = TEXT + 0x8002;
	record.sched.place = (struct op_sample_record){
		.mode = OP_MODE_KERNEL, .ip = chain[1], .chain = chain, .chain_length = length
	};
	return record;
}

#define LOCKING "__schedule schedule futex_wait_queue"
#define POLLING "__schedule schedule schedule_timeout ep_poll"
#define PREEMPTED "__schedule schedule exit_to_user_mode_loop asm_sysvec_apic_timer_interrupt"

static void block(uint32_t tid, const char *stack, uint64_t offset)
{
	feed(placed(OP_RECORD_SWITCH_OUT, tid, OP_SCHED_BLOCKED, stack, offset));
}

static void switch_on(uint32_t cpu, enum op_record_kind kind, uint32_t tid, uint16_t flags)
{
	struct op_record record = placed(kind, tid, flags, NULL, 0);
	record.sched.place.cpu = cpu;
	feed(record);
}

static void resume(uint32_t tid)
{
	switch_on(0, OP_RECORD_SWITCH_IN, tid, 0);
}

static void wake(uint32_t waker, uint32_t tid, uint16_t flags)
{
	struct op_record record = placed(
		OP_RECORD_WAKING, waker, flags,
		flags ? "try_to_wake_up hrtimer_wakeup" : "try_to_wake_up futex_wake", 0x700);
	record.sched.other_tid = tid;
	feed(record);
}

static void wait_for(uint64_t length_ns, uint32_t tid, const char *stack, uint64_t offset)
{
	block(tid, stack, offset);
	now_ns += length_ns;
	resume(tid);
}

static enum op_wait_kind kind_of(uint32_t context)
{
	return op_wait_kind_of_labels(&session.labels, session.contexts.items[context].key.labels);
}

/* The names of a stack's kernel frames, and its offsets in /app. */
static const char *text_of(uint32_t frame)
{
	static char text[512];
	size_t size = 0;
	for (text[1] = '\0'; frame != OP_NONE; frame = session.frames.items[frame].key.parent) {
		const struct op_frame_key *key = &session.frames.items[frame].key;
		const struct op_image *image = &session.images.items[key->image];
		if (image->kind == OP_IMAGE_KERNEL)
			size += (size_t)sprintf(text + size, " %s",
						symbols[key->offset / SYMBOL_BYTES]);
		else
			size += (size_t)sprintf(text + size, " %s+%x", image->paths.items[0],
						(unsigned)key->offset);
	}
	return text + 1;
}

/* The time of the stacks of that kind, or ALL, whose text holds the words. */
static uint64_t time_of(int kind, const char *words)
{
	uint64_t sum = 0;
	OP_VEC_EACH(stack, &session.stacks)
		if ((kind == ALL || kind == (int)kind_of(stack->key.context)) &&
		    strstr(text_of(stack->key.leaf), words))
			sum += stack->tally.period;
	return sum;
}

static uint64_t counted_time(void)
{
	uint64_t sum = 0;
	OP_VEC_EACH(count, &session.counts)
		sum += count->tally.period;
	return sum;
}

/* The row of a thread that ends last. */
static const struct op_wait *last_wait(uint32_t tid)
{
	const struct op_wait *last = NULL;
	OP_VEC_EACH(wait, &session.timeline.waits)
		if (wait->waiter.thread.tid == tid && (!last || wait->end_ns >= last->end_ns))
			last = wait;
	ck_assert_ptr_nonnull(last);
	return last;
}

START_TEST(long_wait_has_its_parts_its_waker_and_who_had_the_cpu)
{
	begin_usual();
	block(A, LOCKING, 0x100);
	switch_on(1, OP_RECORD_SWITCH_IN, C, OP_SCHED_OUTSIDER);
	now_ns += 300 * MS;
	wake(B, A, 0);
	now_ns += 19 * MS;
	switch_on(1, OP_RECORD_SWITCH_OUT, C, OP_SCHED_OUTSIDER);
	switch_on(1, OP_RECORD_SWITCH_IN, B, 0);
	now_ns += MS;
	switch_on(1, OP_RECORD_SWITCH_IN, A, 0);
	now_ns += 50 * MS;
	flush();

	ck_assert_uint_eq(time_of(OP_WAIT_KIND_LOCK, "futex_wait_queue /app+100"), 300 * MS);
	ck_assert_uint_eq(time_of(OP_WAIT_KIND_CPU, "futex_wait_queue /app+100"), 20 * MS);
	ck_assert_uint_eq(counted_time(), 320 * MS);
	ck_assert_uint_eq(session.timeline.waits.count, 1);
	const struct op_wait *wait = last_wait(A);
	ck_assert_uint_eq(wait->start_ns, START_NS);
	ck_assert_uint_eq(wait->woken_ns, START_NS + 300 * MS);
	ck_assert_uint_eq(wait->end_ns, START_NS + 320 * MS);
	ck_assert_uint_eq(wait->flags, 0);
	ck_assert_int_eq(kind_of(wait->waiter.context), OP_WAIT_KIND_LOCK);
	ck_assert_str_eq(text_of(wait->waiter.leaf), "futex_wait_queue /app+100");
	ck_assert_uint_eq(wait->waker.thread.tid, B);
	ck_assert_str_eq(text_of(wait->waker.leaf), "try_to_wake_up futex_wake /app+700");
	ck_assert_uint_eq(wait->cpu_holder.thread.tid, C);
}
END_TEST

START_TEST(interrupt_is_not_blamed_on_the_code_that_it_interrupted)
{
	begin_usual();
	block(A, POLLING, 0x100);
	now_ns += 30 * MS;
	wake(B, A, OP_SCHED_IN_INTERRUPT);
	now_ns += 5 * MS; /* on a CPU that was idle */
	resume(A);
	flush();
	ck_assert_uint_eq(last_wait(A)->flags, OP_WAIT_WOKEN_BY_IRQ);
	ck_assert_str_eq(text_of(last_wait(A)->waker.leaf), "try_to_wake_up hrtimer_wakeup");
	ck_assert_uint_eq(last_wait(A)->cpu_holder.context, OP_NONE);
}
END_TEST

START_TEST(kind_and_innermost_function_come_from_the_kernels_frames)
{
	enum {
		D = OP_SCHED_BLOCKED | OP_SCHED_UNINTERRUPTIBLE
	};
	static const struct {
		uint16_t flags;
		enum op_wait_kind kind;
		const char *stack, *shown;
	} cases[] = {
		{ 0, OP_WAIT_KIND_LOCK, "perf_trace_sched_switch " LOCKING, "futex_wait_queue" },
		{ 0, OP_WAIT_KIND_SLEEP, POLLING, "ep_poll" },
		{ 0, OP_WAIT_KIND_DISK, "schedule io_schedule some_driver_ioctl", "some_driver" },
		{ D, OP_WAIT_KIND_LOCK, "schedule rwsem_down_read_slowpath handle_mm_fault",
		  "rwsem" },
		{ D, OP_WAIT_KIND_LOCK, "schedule __mutex_lock.constprop.0", "__mutex_lock" },
		{ 0, OP_WAIT_KIND_DISK, "schedule folio_wait_bit_common futex_wait_queue",
		  "folio" },
		{ D, OP_WAIT_KIND_DISK, "schedule some_driver_ioctl kthread", "some_driver" },
		{ 0, OP_WAIT_KIND_UNKNOWN, "schedule some_driver_ioctl", "some_driver" },
		{ 0, OP_WAIT_KIND_SLEEP, "schedule worker_thread kthread", "worker_thread" },
		{ 0, OP_WAIT_KIND_SLEEP, "schedule do_signal_stop exit_to_user_mode_loop",
		  "do_sig" },
		{ 0, OP_WAIT_KIND_UNKNOWN, "schedule some_driver_ioctl exit_to_user_mode_loop",
		  "so" },
		{ OP_SCHED_RUNNABLE, OP_WAIT_KIND_CPU, LOCKING, "futex_wait_queue" },
		{ 0, OP_WAIT_KIND_CPU, PREEMPTED, "/app+100" },
		{ 0, OP_WAIT_KIND_CPU, "schedule exit_to_user_mode_loop do_syscall_64", "/app" },
		{ 0, OP_WAIT_KIND_DISK, "schedule wait_for_completion_io some_driver_ioctl", "so" },
		{ 0, OP_WAIT_KIND_CPU, "__cond_resched clear_huge_page handle_mm_fault", "clear_" },
		{ OP_SCHED_BLOCKED, OP_WAIT_KIND_UNKNOWN, NULL, OP_NAME_NO_STACK },
		{ D, OP_WAIT_KIND_DISK, NULL, OP_NAME_NO_STACK },
	};
	for (size_t i = 0; i < OP_COUNT_OF(cases); i++) {
		begin_usual();
		feed(placed(OP_RECORD_SWITCH_OUT, A, cases[i].flags, cases[i].stack, 0x100));
		switch_on(0, OP_RECORD_SWITCH_IN, B, 0);
		now_ns += 20 * MS;
		resume(A);
		flush();
		const struct op_wait *wait = last_wait(A);
		const char *shown = text_of(wait->waiter.leaf);
		ck_assert_msg(op_text_starts_with(shown, cases[i].shown), "%zu: %s", i, shown);
		ck_assert_msg(kind_of(wait->waiter.context) == cases[i].kind, "the kind of %zu", i);
		ck_assert_uint_eq(time_of((int)cases[i].kind, cases[i].shown), 20 * MS);
		ck_assert_uint_eq(session.counts.count, 1);
		const bool preempted = cases[i].kind == OP_WAIT_KIND_CPU;
		ck_assert_uint_eq(wait->flags, preempted ? OP_WAIT_PREEMPTED : 0);
		ck_assert_uint_eq(wait->cpu_holder.thread.tid, preempted ? B : OP_NONE);
	}
}
END_TEST

START_TEST(depth_of_call_graphs_counts_only_user_frames)
{
	begin((struct op_engine_config){ .stack_depth = 2 });
	wait_for(20 * MS, A, POLLING, 0x100);
	flush();
	ck_assert(op_text_starts_with(text_of(last_wait(A)->waiter.leaf),
				      "ep_poll /app+100 /app+800"));
}
END_TEST

START_TEST(callers_that_were_not_asked_for_are_not_judged)
{
	begin_usual();
	struct op_record record = placed(OP_RECORD_SWITCH_OUT, A, 0, LOCKING, 0x100);
	((uint64_t *)record.sample.chain)[record.sample.chain_length - 1] = 0xbad;
	feed(record);
	now_ns += 20 * MS;
	flush();
	ck_assert_uint_eq(last_wait(A)->stack_end, OP_STACK_DEPTH_LIMIT);
}
END_TEST

START_TEST(one_wait_of_400_ms_outweighs_1000_of_50_us)
{
	begin_usual();
	for (int i = 0; i < 1000; i++) {
		wait_for(50 * US, A, "schedule io_schedule folio_wait_bit_common", 0x200);
		if (i == 333)
			wait_for(400 * MS, A, LOCKING, 0x100);
	}
	flush();
	ck_assert_uint_eq(time_of(OP_WAIT_KIND_LOCK, "+100"), 400 * MS);
	ck_assert_uint_eq(time_of(OP_WAIT_KIND_DISK, "+200"), 50 * MS);
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_STORED), 6);
	ck_assert_uint_eq(op_engine_totals(engine).stored, 0); /* which users are told as samples */

	/* The timeline has the long one as a wait, and the short ones as entries. */
	uint64_t timed_ns = 0;
	OP_VEC_EACH(entry, &session.timeline.entries) {
		ck_assert_int_eq(kind_of(entry->context), OP_WAIT_KIND_DISK);
		ck_assert_str_eq(text_of(entry->leaf), "folio_wait_bit_common /app+200");
		ck_assert_uint_eq(entry->thread.tid, A);
		timed_ns += entry->tally.period;
	}
	ck_assert_uint_eq(timed_ns, 50 * MS);
	ck_assert_uint_eq(session.timeline.waits.count, 1);
}
END_TEST

/* The cycle lasts as long as a batch, which a fixed stride would always hit at the same wait. */
START_TEST(short_waits_are_sampled_without_bias)
{
	static const uint64_t lengths_us[] = { 6000, 10, 2990, 100, 900 };
	enum {
		CYCLES = 20000
	};
	for (uint8_t run = 0; run < 4; run++) {
		begin((struct op_engine_config){ .uuid.bytes = { run } });
		seed = run;
		uint64_t truth[OP_COUNT_OF(lengths_us)] = { 0 };
		for (size_t i = 0; i < CYCLES * OP_COUNT_OF(truth); i++) {
			const size_t at = run % 2 ? random_below(5) : i % OP_COUNT_OF(truth);
			truth[at] += lengths_us[at] * US;
			wait_for(lengths_us[at] * US, A, POLLING, 0x100 + at);
		}
		flush();
		ck_assert_uint_eq(counted_time(), now_ns - START_NS);
		for (size_t at = 0; at < OP_COUNT_OF(truth); at++) {
			char words[16];
			OP_SET_TEXT(words, "+%zx", 0x100 + at);
			/* Five standard deviations, if every batch were as large as can be. */
			ck_assert_double_eq_tol((double)time_of(ALL, words), (double)truth[at],
						5 * sqrt((double)truth[at] * 16 * MS));
		}
	}
}
END_TEST

/* A life of one small batch, many times over: the last batch is as fair as any. */
START_TEST(short_lives_are_sampled_without_bias)
{
	begin_usual();
	for (uint32_t tid = 1000; tid < 21000; tid++) {
		wait_for(100 * US, tid, POLLING, 0x100);
		wait_for(300 * US, tid, POLLING, 0x200);
		wait_for(100 * US, tid, POLLING, 0x300);
		task(OP_RECORD_EXIT, tid);
	}
	flush();
	ck_assert_uint_eq(counted_time(), 10000 * MS);
	ck_assert_double_eq_tol((double)time_of(ALL, "+100"), 2000 * MS, 150 * MS);
	ck_assert_double_eq_tol((double)time_of(ALL, "+300"), 2000 * MS, 150 * MS);
}
END_TEST

/* By count the short one is 99% of the waits, and by time 10%. */
START_TEST(stacks_of_every_17th_switch_are_still_weighed_by_length)
{
	begin_usual();
	for (unsigned i = 0; i < 400000; i++) {
		const bool is_long = i % 100 == 0;
		feed(placed(OP_RECORD_SWITCH_OUT, A,
			    OP_SCHED_BLOCKED | (i % 17 ? OP_SCHED_PASSED_OVER : 0),
			    i % 17 ? NULL : POLLING, is_long ? 0x100 : 0x200));
		now_ns += is_long ? 9 * MS : 10 * US;
		resume(A);
	}
	flush();
	const double total = (double)(now_ns - START_NS);
	ck_assert_uint_eq(counted_time(), now_ns - START_NS);
	ck_assert_double_eq_tol((double)time_of(ALL, "+100") / total, 0.9, 0.08);
}
END_TEST

struct simulated {
	enum {
		UNBORN,
		ON_CPU,
		ASLEEP,
		READY
	} state;
	uint64_t since_ns, left_ns;
	uint64_t blocked_ns, runnable_ns;
	unsigned long_waits;
};

static void settle(struct simulated *thread)
{
	if (thread->state == ASLEEP)
		thread->blocked_ns += now_ns - thread->since_ns;
	if (thread->state == READY)
		thread->runnable_ns += now_ns - thread->since_ns;
	thread->since_ns = now_ns;
}

static void take_step(struct simulated *thread, uint32_t tid)
{
	settle(thread);
	if (thread->state == ASLEEP) {
		wake(PID, tid, random_below(2) ? 0 : OP_SCHED_IN_INTERRUPT);
		thread->state = READY;
	} else if (thread->state == READY) {
		switch_on((uint32_t)random_below(4), OP_RECORD_SWITCH_IN, tid, 0);
		thread->long_waits += now_ns - thread->left_ns >= 10 * MS;
		thread->state = ON_CPU;
	} else if (thread->state == UNBORN) {
		task(OP_RECORD_FORK, tid);
		thread->left_ns = now_ns;
		now_ns += random_below(15 * MS);
		thread->state = READY;
		settle(thread);
		resume(tid);
		thread->long_waits += now_ns - thread->left_ns >= 10 * MS;
		thread->state = ON_CPU;
	} else if (!random_below(50)) {
		task(OP_RECORD_EXIT, tid);
		block(tid, NULL, 0);
		thread->state = UNBORN;
	} else {
		thread->state = random_below(3) ? ASLEEP : READY;
		thread->left_ns = now_ns;
		feed(placed(OP_RECORD_SWITCH_OUT, tid,
			    thread->state == ASLEEP ? OP_SCHED_BLOCKED : OP_SCHED_RUNNABLE,
			    random_below(8) ? LOCKING : NULL, random_below(64)));
	}
}

START_TEST(each_threads_time_is_counted_exactly_once_whenever_flushes_come)
{
	for (uint64_t run = 1; run <= 8; run++) {
		begin((struct op_engine_config){ .separate = OP_SEPARATE_THREAD });
		seed = run;
		struct simulated threads[6] = { 0 };
		for (int step = 0; step < 4000; step++) {
			now_ns += 200 * US + random_below(random_below(20) ? MS : 40 * MS);
			const uint32_t at = (uint32_t)random_below(OP_COUNT_OF(threads));
			take_step(&threads[at], A + at);
			if (!random_below(100))
				flush();
			else if (!random_below(10))
				catch_up();
		}
		feed((struct op_record){ .kind = OP_RECORD_SWITCHES_END });
		for (uint32_t at = 0; at < OP_COUNT_OF(threads); at++)
			settle(&threads[at]);
		now_ns += OP_SECOND_NS;
		flush();

		OP_VEC_EACH(count, &session.counts) {
			const uint32_t labels =
				session.contexts.items[count->key.context].key.labels;
			struct simulated *thread =
				&threads[op_labels_number(&session.labels, labels, OP_LABEL_TID,
							  0) -
					 A];
			*(kind_of(count->key.context) == OP_WAIT_KIND_CPU ? &thread->runnable_ns
									  : &thread->blocked_ns) -=
				count->tally.period;
		}
		OP_VEC_EACH(wait, &session.timeline.waits)
			threads[wait->waiter.thread.tid - A].long_waits -=
				!(wait->flags & OP_WAIT_UNENDED);
		for (uint32_t at = 0; at < OP_COUNT_OF(threads); at++) {
			ck_assert_int_eq((int64_t)threads[at].blocked_ns, 0);
			ck_assert_int_eq((int64_t)threads[at].runnable_ns, 0);
			ck_assert_int_eq((int)threads[at].long_waits, 0);
		}
	}
}
END_TEST

START_TEST(wait_that_has_not_ended_is_in_each_flush)
{
	begin_usual();
	block(A, LOCKING, 0x100);
	for (uint64_t minutes = 1; minutes <= 3; minutes++) {
		now_ns += 60 * OP_SECOND_NS;
		flush();
		ck_assert_uint_eq(time_of(OP_WAIT_KIND_LOCK, "+100"), minutes * 60 * OP_SECOND_NS);
		ck_assert_uint_eq(last_wait(A)->flags, OP_WAIT_UNENDED);
		ck_assert_uint_eq(last_wait(A)->start_ns, START_NS);
		ck_assert_uint_eq(last_wait(A)->end_ns, now_ns);
	}
	now_ns += MS;
	resume(A);
	flush();
	ck_assert_uint_eq(counted_time(), now_ns - START_NS);
	ck_assert(!last_wait(A)->flags && last_wait(A)->start_ns == START_NS);
}
END_TEST

START_TEST(suspend_is_not_a_wait)
{
	begin_usual();
	block(A, LOCKING, 0x100);
	now_ns += OP_SECOND_NS;
	flush();
	op_engine_set_boot_offset(engine, 3600 * OP_SECOND_NS);
	now_ns += OP_SECOND_NS;
	resume(A);
	flush();
	ck_assert_uint_eq(counted_time(), 2 * OP_SECOND_NS);
	OP_VEC_EACH(wait, &session.timeline.waits)
		ck_assert_uint_eq(wait->end_ns - wait->start_ns, OP_SECOND_NS);
	ck_assert_uint_eq(last_wait(A)->flags, OP_WAIT_BEGAN_BEFORE);
}
END_TEST

static void found_asleep(uint32_t tid, uint16_t flags, uint64_t offset, uint64_t waited_ns)
{
	struct op_record record = placed(OP_RECORD_ASLEEP, tid, flags | OP_SCHED_BLOCKED, NULL, 0);
	record.sched.kind = OP_WAIT_KIND_LOCK;
	record.sched.place = (struct op_sample_record){ .ip = TEXT + offset, .period = waited_ns };
	feed(record);
}

START_TEST(thread_found_asleep_begins_a_wait_or_gives_it_a_place)
{
	begin_usual();
	resume(C);
	block(B, NULL, 0);
	now_ns += 50 * MS;
	found_asleep(A, 0, 0x100, 20 * MS);
	found_asleep(B, 0, 0x200, 0);
	found_asleep(C, 0, 0x300, 0); /* it is known to be running */
	now_ns += 50 * MS;
	flush();
	ck_assert_uint_eq(time_of(OP_WAIT_KIND_LOCK, "+100"), 70 * MS);
	ck_assert_uint_eq(time_of(OP_WAIT_KIND_LOCK, "+200"), 100 * MS);
	ck_assert_uint_eq(counted_time(), 170 * MS);
	ck_assert_uint_eq(last_wait(A)->flags, OP_WAIT_BEGAN_BEFORE | OP_WAIT_UNENDED);
	ck_assert_uint_eq(last_wait(B)->flags, OP_WAIT_UNENDED);
}
END_TEST

START_TEST(no_wait_crosses_a_gap_unless_it_is_confirmed)
{
	begin_usual();
	block(A, LOCKING, 0x100);
	block(B, LOCKING, 0x200);
	now_ns += 20 * MS;
	feed((struct op_record){ .kind = OP_RECORD_SWITCHES_END, .sched.place.period = 100 * MS });
	now_ns += 50 * MS;
	block(C, LOCKING, 0x300); /* on another CPU; it may come back unseen */
	now_ns += 50 * MS;
	found_asleep(B, OP_SCHED_SAME_WAIT, 0x400, 0);
	now_ns += 30 * MS;
	for (uint32_t tid = A; tid <= C; tid++)
		resume(tid);
	flush();
	ck_assert_uint_eq(time_of(ALL, "+100"), 20 * MS);
	ck_assert_uint_eq(time_of(ALL, "+200"), 150 * MS);
	ck_assert_uint_eq(counted_time(), 170 * MS);
	ck_assert_uint_eq(last_wait(A)->flags, OP_WAIT_UNENDED);
	ck_assert(!last_wait(B)->flags && last_wait(B)->start_ns == START_NS);
}
END_TEST

START_TEST(zombies_outsiders_and_the_idle_task_do_not_wait)
{
	begin_usual();
	task(OP_RECORD_EXIT, A);
	block(A, LOCKING, 0x100);
	feed(placed(OP_RECORD_SWITCH_OUT, B, OP_SCHED_DEAD, LOCKING, 0x100));
	task(OP_RECORD_FORK, C);
	now_ns += 20 * MS;
	switch_on(0, OP_RECORD_SWITCH_IN, C, OP_SCHED_OUTSIDER);
	switch_on(0, OP_RECORD_SWITCH_OUT, C, OP_SCHED_OUTSIDER);
	feed((struct op_record){ .kind = OP_RECORD_SWITCH_OUT, .pid = OP_NONE, .tid = 999 });
	block(0, LOCKING, 0x100);
	block(OP_NONE, LOCKING, 0x100);
	now_ns += 60 * OP_SECOND_NS;
	flush();
	ck_assert_uint_eq(counted_time(), 0);
	ck_assert_uint_eq(session.timeline.waits.count, 0);
}
END_TEST

START_TEST(switch_in_that_was_not_seen_makes_no_long_wait)
{
	begin_usual();
	block(A, LOCKING, 0x100);
	now_ns += OP_SECOND_NS;
	wait_for(20 * MS, A, LOCKING, 0x200);
	flush();
	ck_assert_uint_eq(counted_time(), 20 * MS);
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_WAIT_GAPS), 1);
}
END_TEST

START_TEST(switch_in_that_was_not_seen_is_dated_by_the_cpus_last_switch)
{
	begin_usual();
	block(A, LOCKING, 0x100);
	now_ns += 40 * MS;
	wake(B, A, 0);
	now_ns += 3 * MS;
	switch_on(0, OP_RECORD_SWITCH_OUT, B, OP_SCHED_OUTSIDER);
	now_ns += 5 * MS;
	block(A, LOCKING, 0x200);
	flush();
	ck_assert_uint_eq(last_wait(A)->end_ns, START_NS + 43 * MS);
	ck_assert_uint_eq(op_session_ledger_total(&session, OP_LEDGER_WAIT_GAPS), 0);
}
END_TEST

START_TEST(woken_wait_is_kept_though_its_switch_in_was_not_seen)
{
	begin_usual();
	block(A, LOCKING, 0x100);
	feed(placed(OP_RECORD_ASLEEP, C, OP_SCHED_BLOCKED, POLLING, 0x200));
	now_ns += 400 * MS;
	wake(B, A, 0);
	wake(B, C, 0);
	now_ns += 5 * MS;
	task(OP_RECORD_EXIT, A);
	block(C, LOCKING, 0x300);
	flush();
	ck_assert_uint_eq(time_of(OP_WAIT_KIND_LOCK, "/app+100"), 400 * MS);
	ck_assert_uint_eq(time_of(OP_WAIT_KIND_SLEEP, "/app+200"), 400 * MS);
	ck_assert_uint_eq(last_wait(A)->waker.thread.tid, B);
	ck_assert_uint_eq(last_wait(A)->flags, 0);
}
END_TEST

START_TEST(without_switches_in_a_thread_came_when_the_last_one_left)
{
	begin_usual();
	feed(placed(OP_RECORD_SWITCH_OUT, A, OP_SCHED_NO_SWITCH_IN, LOCKING, 0x100));
	now_ns += 30 * MS;
	switch_on(0, OP_RECORD_SWITCH_OUT, 0, OP_SCHED_NO_SWITCH_IN);
	now_ns += 500 * MS;
	flush(); /* nothing has said yet that it is running */
	feed(placed(OP_RECORD_SWITCH_OUT, A, OP_SCHED_NO_SWITCH_IN, LOCKING, 0x200));
	flush();
	ck_assert_uint_eq(counted_time(), 30 * MS);
	ck_assert_uint_eq(last_wait(A)->flags, 0);
}
END_TEST

START_TEST(tracepoints_numbers_are_translated_in_a_pid_namespace)
{
	begin((struct op_engine_config){ .in_pid_namespace = true });
	struct op_record record = placed(OP_RECORD_SWITCH_OUT, A, OP_SCHED_BLOCKED, LOCKING, 0x100);
	record.sched.traced_tid = 5001;
	feed(record);
	now_ns += 10 * MS;
	wake(B, A, 0); /* some thread outside, which has that number there */
	now_ns += 10 * MS;
	wake(C, 5001, 0);
	resume(A);
	flush();
	ck_assert_uint_eq(last_wait(A)->waker.thread.tid, C);
	ck_assert_uint_eq(last_wait(A)->woken_ns, now_ns);
}
END_TEST

START_TEST(short_wait_before_an_exec_is_in_the_old_program)
{
	begin_usual();
	wait_for(MS, A, LOCKING, 0x100);
	run_program("/next", 2);
	flush();
	ck_assert_uint_eq(time_of(ALL, "/app+100"), MS);
}
END_TEST

START_TEST(wait_is_held_until_its_files_are_identified)
{
	begin_usual();
	host.slow = true;
	block(A, LOCKING, 0x100);
	now_ns += 20 * MS;
	catch_up();
	ck_assert(op_engine_is_waiting(engine, now_ns));
	resume(A);
	flush();
	ck_assert_uint_eq(counted_time(), 0);
	ck_ok(answer(host.unanswered));
	op_mapped_file_free(host.unanswered);
	flush();
	ck_assert(!op_engine_is_waiting(engine, now_ns));
	ck_assert_uint_eq(counted_time(), 20 * MS);
	OP_VEC_EACH(image, &session.images)
		ck_assert(image->kind != OP_IMAGE_FILE || image->identity.build_id_size);
}
END_TEST

/* As the recorder does it: the ring is written over once the engine has caught up. */
static void block_with_stack(struct op_order *order, uint32_t tid, const uint8_t *ring)
{
	const struct op_user_stack user = { .registers = { TEXT + 0x100, 0x7000 },
					    .arch = op_arch_of_uname("x86_64"),
					    .size = 8192,
					    .bytes = ring };
	struct op_record record = placed(OP_RECORD_SWITCH_OUT, tid,
					 OP_SCHED_BLOCKED | OP_SCHED_STACK_LENT, LOCKING, 0x100);
	record.time_ns = now_ns;
	record.sample.chain_length -= 3;
	record.sample.user = &user;
	QUIETLY(op_order_push(order, &record));
	if (order->records.size > 1024)
		ck_abort_msg("the queue has copied the stack");
	QUIETLY(op_order_deliver(order, UINT64_MAX, op_engine_consume, engine));
}

START_TEST(only_waits_that_are_kept_are_unwound)
{
	begin((struct op_engine_config){ .stack_depth = 8 });
	OP_LOCAL(op_order) order = { 0 };
	uint8_t *ring = calloc(1, 8192);
	for (int i = 0; i < 1000; i++) {
		block_with_stack(&order, A, ring);
		now_ns += 50 * US;
		resume(A);
	}
	block_with_stack(&order, A, ring);
	catch_up();
	free(ring);
	now_ns += 20 * MS;
	flush();
	ck_assert_uint_eq(time_of(OP_WAIT_KIND_LOCK, "/app+100"), 70 * MS);
	ck_assert_uint_eq(host.rule_questions, 6);
}
END_TEST

START_TEST(thousands_of_sleepers_keep_no_stack_bytes)
{
	begin((struct op_engine_config){ .stack_depth = 8 });
	OP_LOCAL(op_order) order = { 0 };
	static const uint8_t ring[8192];
	const size_t before = unit_heap_bytes();
	for (uint32_t tid = 1000; tid < 6000; tid++)
		block_with_stack(&order, tid, ring);
	catch_up();
	ck_assert_uint_lt(unit_heap_bytes() - before, 6 << 20);
	now_ns += 20 * MS;
	flush();
	ck_assert_uint_eq(time_of(OP_WAIT_KIND_LOCK, "/app+100"), 5000 * 20 * MS);
}
END_TEST

UNIT_TESTS(long_wait_has_its_parts_its_waker_and_who_had_the_cpu,
	   interrupt_is_not_blamed_on_the_code_that_it_interrupted,
	   kind_and_innermost_function_come_from_the_kernels_frames,
	   depth_of_call_graphs_counts_only_user_frames,
	   callers_that_were_not_asked_for_are_not_judged,
	   one_wait_of_400_ms_outweighs_1000_of_50_us, short_waits_are_sampled_without_bias,
	   short_lives_are_sampled_without_bias,
	   stacks_of_every_17th_switch_are_still_weighed_by_length,
	   each_threads_time_is_counted_exactly_once_whenever_flushes_come,
	   wait_that_has_not_ended_is_in_each_flush, suspend_is_not_a_wait,
	   thread_found_asleep_begins_a_wait_or_gives_it_a_place,
	   no_wait_crosses_a_gap_unless_it_is_confirmed,
	   zombies_outsiders_and_the_idle_task_do_not_wait,
	   switch_in_that_was_not_seen_makes_no_long_wait,
	   switch_in_that_was_not_seen_is_dated_by_the_cpus_last_switch,
	   woken_wait_is_kept_though_its_switch_in_was_not_seen,
	   without_switches_in_a_thread_came_when_the_last_one_left,
	   tracepoints_numbers_are_translated_in_a_pid_namespace,
	   short_wait_before_an_exec_is_in_the_old_program,
	   wait_is_held_until_its_files_are_identified, only_waits_that_are_kept_are_unwound,
	   thousands_of_sleepers_keep_no_stack_bytes)
