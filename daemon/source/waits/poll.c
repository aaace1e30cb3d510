/* Asks /proc what the rings do not say: which threads were asleep before the recording or through a
 * gap, where a thread stopped if its switch has no stack, and how the time divides of threads whose
 * switches are not recorded. Threads are visited in turn, for as long as the budget allows. */
#include "daemon/source/waits/state.h"

/* The rings of samples are not read meanwhile. */
#define LONGEST_POLL_NS (20 * OP_MILLISECOND_NS)
#define LONGEST_LAST_POLL_NS OP_SECOND_NS
#define SHORTEST_INTERVAL_NS (50 * OP_MILLISECOND_NS) /* several ticks: CPU times lag by one */

/* A wait this long has its thread's counts read, so that it can outlast a gap. */
#define NOTABLE_WAIT_NS OP_SECOND_NS

/* On a busy machine one visit to every thread can take seconds, in which a short-lived process
 * would come and go. So threads up to this age also have turns of their own. */
#define YOUNG_NS (3 * OP_SECOND_NS)

static struct op_record record_of(const struct op_waiter *thread, enum op_record_kind kind,
				  uint64_t time_ns)
{
	return (struct op_record){ .kind = kind,
				   .pid = thread->pid,
				   .tid = thread->key,
				   .time_ns = time_ns,
				   .sched.place.cpu = OP_NONE };
}

struct op_waiter *op_switches_thread(struct op_switches *waits, uint32_t tid)
{
	const size_t before = waits->threads.count;
	struct op_waiter *thread = op_table_put(&waits->threads, &tid);
	if (waits->threads.count != before && waits->others == OP_DETAIL_POLLED) {
		thread->is_polled = true;
		thread->polled_ns = op_switches_now_ns(waits);
	}
	return thread;
}

void op_switches_forget_threads(struct op_switches *waits)
{
	const uint64_t now_ns = op_switches_now_ns(waits);
	for (size_t i = waits->threads.count; i-- > 0;) {
		const struct op_waiter thread = waits->threads.items[i];
		const bool is_quiet = thread.changed_ns + NOTABLE_WAIT_NS < now_ns;
		if (!thread.listed &&
		    (thread.has_exited ||
		     (is_quiet && !op_switches_wants(waits, thread.pid, now_ns)))) {
			waits->urgent_visits -= thread.is_urgent;
			op_table_remove(&waits->threads, &thread.key);
		}
	}
}

static void set_urgent(struct op_switches *waits, struct op_waiter *thread, bool is_urgent)
{
	waits->urgent_visits = waits->urgent_visits - thread->is_urgent + is_urgent;
	thread->is_urgent = is_urgent;
}

static void begin_urgent_lap(struct op_switches *waits)
{
	OP_VEC_EACH(thread, &waits->threads)
		set_urgent(waits, thread, true);
}

struct op_error *op_switches_begin_gap(struct op_switches *waits, uint64_t time_ns)
{
	waits->gap_ns = time_ns;
	OP_VEC_EACH(thread, &waits->threads)
		thread->is_unsure = true;
	begin_urgent_lap(waits);
	return op_order_push(waits->order, &(struct op_record){ .kind = OP_RECORD_SWITCHES_END,
								.time_ns = time_ns,
								.sched.place.cpu = OP_NONE });
}

/* Has the engine forget what the thread was doing. */
static struct op_error *end_wait(struct op_switches *waits, struct op_waiter *thread,
				 uint64_t time_ns)
{
	thread->is_off = thread->is_placed = thread->was_seen = false;
	const struct op_record record = record_of(thread, OP_RECORD_SWITCHES_END, time_ns);
	return op_order_push(waits->order, &record);
}

static struct op_error *end_thread(struct op_switches *waits, struct op_waiter *thread)
{
	thread->has_exited = true;
	if (!thread->is_off)
		return NULL;
	const uint64_t alive_ns = OP_MAX(thread->changed_ns, thread->counted_ns);
	return end_wait(waits, thread, OP_MAX(alive_ns, waits->flushed_ns));
}

/* No switch has ended the wait, so the engine would drop it with the thread. */
struct op_error *op_switches_end_polling(struct op_switches *waits, struct op_waiter *thread,
					 uint64_t exit_ns)
{
	if (!thread->is_polled || !thread->is_off || exit_ns < thread->polled_ns)
		return NULL;
	thread->is_off = false;
	const uint64_t still_ns =
		OP_MAX(OP_MAX(thread->polled_ns, thread->counted_ns), waits->flushed_ns);
	const struct op_record record =
		record_of(thread, OP_RECORD_SWITCHES_END, OP_MIN(still_ns, exit_ns));
	return op_engine_consume(waits->engine, &record);
}

/* Sleepers. */

static uint16_t flags_of_state(char state)
{
	if (state == 'R')
		return OP_SCHED_RUNNABLE;
	return OP_SCHED_BLOCKED | (state == 'D' ? OP_SCHED_UNINTERRUPTIBLE : 0);
}

/* A kernel says nothing here of a thread's width, but a 32-bit stack is below 4 GiB. */
static const struct op_arch *arch_of(const struct op_arch *kernel, uint64_t sp)
{
	const struct op_arch *narrow = kernel->threads[0].arch, *wide = kernel->threads[1].arch;
	return wide && (sp > UINT32_MAX || !narrow) ? wide : narrow;
}

/* Gives the engine the kind and the place of the thread's present wait. */
static struct op_error *push_place(struct op_switches *waits, struct op_waiter *thread)
{
	struct op_sampler *sampler = waits->sampler;
	struct op_record record = record_of(thread, OP_RECORD_ASLEEP, op_switches_now_ns(waits));
	struct op_thread_place found;
	const char state = op_thread_state(thread->pid, thread->key);
	thread->is_placed = true;
	if (!state || state == 'R' ||
	    !op_thread_place_read(&waits->memory, thread->pid, thread->key, &found,
				  (uint8_t *)&sampler->spill,
				  sampler->by_tables ? OP_USER_STACK_BYTES : 0))
		return NULL;
	record.sched.flags = flags_of_state(state);
	record.sched.kind = (uint16_t)found.kind;

	struct op_sample_record *place = &record.sched.place;
	const uint64_t chain[] = { OP_CHAIN_USER, found.pc };
	struct op_user_stack user = {
		.registers = { [OP_USER_PC] = found.pc, [OP_USER_SP] = found.sp },
		.size = found.stack_bytes,
		.bytes = (const uint8_t *)&sampler->spill
	};
	place->mode = OP_MODE_USER;
	place->ip = found.pc;
	if (found.stack_bytes) {
		user.arch = arch_of(sampler->registers, found.sp);
		place->user = &user;
	} else if (found.pc) {
		place->chain = chain;
		place->chain_length = OP_COUNT_OF(chain);
	}
	return op_order_push(waits->order, &record);
}

/* Says that a wait goes on, or that one began no later than since_ns. */
static struct op_error *push_asleep(struct op_switches *waits, struct op_waiter *thread,
				    uint16_t flags, uint64_t since_ns, uint64_t now_ns)
{
	struct op_record record = record_of(thread, OP_RECORD_ASLEEP, now_ns);
	record.sched.flags = flags;
	if (!(flags & OP_SCHED_SAME_WAIT)) {
		thread->changed_ns = OP_MIN(since_ns, now_ns);
		thread->is_placed = flags & OP_SCHED_RUNNABLE;
		record.sched.place.period = now_ns - thread->changed_ns;
	}
	thread->is_off = thread->was_seen = true;
	return op_order_push(waits->order, &record);
}

/* False if the thread is gone. */
static bool count(struct op_switches *waits, struct op_waiter *thread)
{
	const bool alive = op_thread_counts_read(thread->pid, thread->key, waits->can.schedstat,
						 &thread->counts);
	if (alive)
		thread->counted_ns = op_switches_now_ns(waits);
	return alive;
}

/* For a thread that has had no switch since a gap, or since the start. */
static struct op_error *settle(struct op_switches *waits, struct op_waiter *thread)
{
	const uint64_t now_ns = op_switches_now_ns(waits);
	const uint64_t runs = thread->counts.runs;
	const char state = op_thread_state(thread->pid, thread->key);
	thread->is_unsure = false;
	if (!state || !count(waits, thread))
		return end_thread(waits, thread);
	thread->is_counted = thread->is_polled;
	if (thread->is_off && thread->counts.runs == runs)
		return push_asleep(waits, thread, flags_of_state(state) | OP_SCHED_SAME_WAIT, 0,
				   now_ns);
	thread->is_off = false;
	if (state == 'R')
		return NULL;
	/* Had it run since, the engine would know by now, and would ignore this. */
	return push_asleep(waits, thread, flags_of_state(state),
			   thread->is_polled ? now_ns : OP_MAX(waits->traced_ns, thread->polled_ns),
			   now_ns);
}

/* Totals. */

static struct op_error *push_total(struct op_switches *waits, const struct op_waiter *thread,
				   enum op_wait_kind kind, uint64_t total_ns, uint64_t times)
{
	struct op_record record = record_of(thread, OP_RECORD_WAIT_TOTAL, thread->counted_ns);
	record.sched.kind = (uint16_t)kind;
	record.sched.place.period = total_ns;
	record.sched.place.samples = (uint32_t)OP_MIN(OP_MAX(times, 1), UINT32_MAX);
	return total_ns ? op_order_push(waits->order, &record) : NULL;
}

/* All the time since from_ns in which it did not run, it waited. */
static struct op_error *push_totals(struct op_switches *waits, struct op_waiter *thread,
				    const struct op_thread_counts *before, uint64_t from_ns)
{
	const uint64_t elapsed_ns = thread->counted_ns - OP_MIN(from_ns, thread->counted_ns);
	const uint64_t ran_ns = thread->counts.ran_ns - before->ran_ns + thread->excess_ns;
	const uint64_t waited_ns = elapsed_ns - OP_MIN(ran_ns, elapsed_ns);
	thread->excess_ns = ran_ns - OP_MIN(ran_ns, elapsed_ns);
	const uint64_t for_cpu_ns = OP_MIN(thread->counts.queued_ns - before->queued_ns, waited_ns);
	const uint64_t runs = thread->counts.runs - before->runs;
	OP_TRY(push_total(waits, thread, OP_WAIT_KIND_CPU, for_cpu_ns, runs));
	return push_total(waits, thread, OP_WAIT_KIND_UNKNOWN, waited_ns - for_cpu_ns, runs);
}

/* A long wait is kept only from the first reading that finds the thread still to the last. The time
 * around that is in the totals. */
static struct op_error *poll_thread(struct op_switches *waits, struct op_waiter *thread,
				    bool wanted)
{
	/* One cheap system call clears a whole process that has not run. */
	const uint64_t now_ns = op_switches_now_ns(waits);
	const uint64_t process_cpu_ns = thread->is_off ? op_process_cpu_ns(thread->pid) : 0;
	if (process_cpu_ns && process_cpu_ns == thread->process_cpu_ns) {
		thread->counted_ns = now_ns;
		return NULL;
	}
	const struct op_thread_counts before = thread->counts;
	const uint64_t before_ns = thread->counted_ns;
	if (!count(waits, thread))
		return end_thread(waits, thread);
	thread->process_cpu_ns = process_cpu_ns;
	if (thread->counts.runs < before.runs || thread->counts.ran_ns < before.ran_ns)
		return end_wait(waits, thread,
				OP_MAX(before_ns, waits->flushed_ns)); /* a new thread */
	thread->waits += (uint32_t)(thread->counts.runs - before.runs);
	if (!wanted)
		return NULL;

	if (thread->counts.runs != before.runs || thread->counts.ran_ns != before.ran_ns) {
		const uint64_t from_ns =
			thread->is_off ? OP_MAX(before_ns, waits->flushed_ns) : before_ns;
		if (thread->is_off)
			OP_TRY(end_wait(waits, thread, from_ns));
		return push_totals(waits, thread, &before, from_ns);
	}
	if (thread->is_off)
		return NULL;
	const char state = op_thread_state(thread->pid, thread->key);
	if (!state)
		return end_thread(waits, thread);
	if (state == 'R' || now_ns - before_ns < SHORTEST_INTERVAL_NS) {
		/* It may be running with no tick to count that. Its next total will tell. */
		thread->counted_ns = before_ns;
		return NULL;
	}
	waits->budget.has_sleeper |= thread->listed == OP_DETAIL_POLLED;
	OP_TRY(end_wait(waits, thread, before_ns));
	return push_asleep(waits, thread, flags_of_state(state), before_ns, now_ns);
}

/* Its wait goes on if /proc agrees with the switches that were seen. */
static struct op_error *start_polling(struct op_switches *waits, struct op_waiter *thread)
{
	const uint64_t runs = thread->counts.runs;
	thread->process_cpu_ns = thread->excess_ns = 0;
	if (!count(waits, thread))
		return end_thread(waits, thread);
	thread->is_counted = true;
	if (thread->is_off && thread->counts.runs == runs)
		return NULL;
	return end_wait(waits, thread, OP_MAX(thread->polled_ns, waits->flushed_ns));
}

/* Visits. */

static struct op_error *visit(struct op_switches *waits, struct op_waiter *thread, bool flushing,
			      uint64_t now_ns)
{
	if (thread->has_exited || !thread->pid)
		return NULL;
	const bool wanted = op_switches_wants(waits, thread->pid, now_ns);
	if (thread->is_unsure && wanted)
		OP_TRY(settle(waits, thread));
	if (thread->is_polled && (wanted || thread->listed)) {
		if (!thread->is_counted)
			OP_TRY(start_polling(waits, thread));
		else if (flushing || now_ns >= thread->counted_ns + SHORTEST_INTERVAL_NS)
			OP_TRY(poll_thread(waits, thread, wanted));
	}
	if (!wanted || !thread->is_off || thread->has_exited)
		return NULL;
	const uint64_t waited_ns = now_ns - OP_MIN(thread->changed_ns, now_ns);
	if (!thread->is_placed &&
	    (thread->was_seen || waited_ns >= waits->live->request->wait_threshold_ns))
		OP_TRY(push_place(waits, thread));
	if (thread->was_seen || thread->is_polled || waited_ns < NOTABLE_WAIT_NS)
		return NULL;
	thread->was_seen = true;
	return count(waits, thread) ? NULL : end_thread(waits, thread);
}

struct listing {
	struct op_switches *waits;
	uint32_t pid;
};

static struct op_error *add_thread(void *argument, uint32_t tid)
{
	const struct listing *listing = argument;
	struct op_waiter *thread = op_switches_thread(listing->waits, tid);
	if (!thread)
		return op_error_no_memory();
	thread->pid = listing->pid;
	thread->is_unsure |= !thread->changed_ns;
	return NULL;
}

static struct op_error *add_process(void *waits, uint32_t pid)
{
	return op_each_thread(pid, add_thread, &(struct listing){ waits, pid });
}

static struct op_error *list_threads(struct op_switches *waits)
{
	waits->must_list = false;
	if (op_request_is_system_wide(waits->live->request))
		OP_TRY(op_procfs_each_id("/proc", add_process, waits));
	else
		OP_VEC_EACH(process, &waits->sampler->descendants.processes)
			OP_TRY(add_process(waits, process->key));
	begin_urgent_lap(waits);
	return NULL;
}

static bool has_business(const struct op_waiter *thread)
{
	return !thread->has_exited &&
	       (thread->is_unsure || thread->is_polled ||
		(thread->is_off && !(thread->is_placed && thread->was_seen)));
}

static bool is_young(const struct op_waiter *thread, uint64_t now_ns)
{
	return thread->born_ns && now_ns < thread->born_ns + YOUNG_NS;
}

static struct op_error *visit_threads(struct op_switches *waits, bool flushing, bool only_young,
				      uint64_t allowed_ns)
{
	size_t *next = only_young ? &waits->next_young_visit : &waits->next_visit;
	uint64_t now_ns = op_switches_now_ns(waits);
	const uint64_t until_ns = now_ns + allowed_ns;
	for (size_t left = waits->threads.count; left && now_ns < until_ns; left--) {
		*next = (*next + 1) % waits->threads.count;
		struct op_waiter *thread = &waits->threads.items[*next];
		if (only_young && !is_young(thread, now_ns))
			continue;
		set_urgent(waits, thread, false);
		if (!has_business(thread))
			continue;
		OP_TRY(visit(waits, thread, flushing, now_ns));
		now_ns = op_switches_now_ns(waits);
	}
	return NULL;
}

/* They spend their own credit first, and then up to shared_ns of that for polling. What the last
 * visit takes beyond both is their debt, since on a slow board one visit can cost far more. */
static struct op_error *visit_young_threads(struct op_switches *waits, uint64_t shared_ns)
{
	struct op_wait_budget *budget = &waits->budget;
	const double credit_ns = OP_MAX(budget->young_credit_ns, 0);
	const uint64_t began_cpu_ns = op_switches_cpu_ns(waits);
	OP_TRY(visit_threads(waits, false, true,
			     OP_MIN((uint64_t)credit_ns + shared_ns, LONGEST_POLL_NS / 2)));
	if (!credit_ns)
		return NULL;
	const double spent_ns = (double)(op_switches_cpu_ns(waits) - began_cpu_ns);
	const double own_ns = OP_MAX(OP_MIN(spent_ns, credit_ns), spent_ns - (double)shared_ns);
	budget->young_credit_ns -= own_ns;
	budget->polling_credit_ns += own_ns; /* which is charged for all visits */
	return NULL;
}

struct op_error *op_switches_poll(struct op_switches *waits, bool flushing)
{
	struct op_wait_budget *budget = &waits->budget;
	const bool urgent = flushing || waits->must_list || waits->urgent_visits;
	if (!urgent && budget->polling_credit_ns <= 0 && budget->young_credit_ns <= 0)
		return NULL;
	const uint64_t began_cpu_ns = op_switches_cpu_ns(waits);
	if (waits->must_list)
		OP_TRY(list_threads(waits));
	uint64_t allowed_ns = waits->running ? LONGEST_POLL_NS : LONGEST_LAST_POLL_NS;
	if (!urgent)
		allowed_ns = OP_MIN((uint64_t)OP_MAX(budget->polling_credit_ns, 0), allowed_ns);

	/* The rest have at least half of the time. */
	const uint64_t began_ns = op_switches_now_ns(waits);
	OP_TRY(visit_young_threads(waits, allowed_ns / 2));
	allowed_ns -= OP_MIN(op_switches_now_ns(waits) - began_ns, allowed_ns / 2);
	OP_TRY(visit_threads(waits, flushing, false, allowed_ns));
	budget->uncharged.polling_ns += (double)(op_switches_cpu_ns(waits) - began_cpu_ns);
	return NULL;
}

struct op_error *op_switches_follow_plan(struct op_switches *waits, uint64_t closed_ns)
{
	OP_VEC_EACH(thread, &waits->threads) {
		const bool polled = op_waiter_detail(waits, thread) == OP_DETAIL_POLLED;
		if (polled == thread->is_polled)
			continue;
		const bool wanted = op_switches_wants(waits, thread->pid, closed_ns);
		if (!polled && thread->is_counted && !thread->has_exited && wanted)
			OP_TRY(poll_thread(waits, thread, wanted));
		thread->is_polled = polled;
		thread->polled_ns = polled ? closed_ns : op_switches_now_ns(waits);
		thread->is_counted = false;
		thread->is_unsure |= !polled && !thread->is_off;
		set_urgent(waits, thread, true);
	}
	return NULL;
}
