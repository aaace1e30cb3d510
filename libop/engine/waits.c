#include "libop/engine/waits.h"

#include "libop/engine/stalls.h"
#include "libop/engine/wait_batches.h"

/* A thread can be woken on its way to sleep, just before its switch is reported. */
#define EARLY_WAKING_NS UINT64_C(100000)

/* Who had the CPU is of no interest for less than this. */
#define LEAST_HELD_NS OP_MILLISECOND_NS

/* A thread switches a few more times after its exit record, and the last switch has no end. */
#define EXIT_LINGER_NS (5 * OP_SECOND_NS)

/* The boot clock has gained at least this on the records' clock if the machine was suspended. */
#define SUSPENDED_NS (10 * OP_MILLISECOND_NS)

#define STATE_FLAGS \
	(OP_SCHED_RUNNABLE | OP_SCHED_BLOCKED | OP_SCHED_DEAD | OP_SCHED_UNINTERRUPTIBLE)

enum state {
	UNSEEN, /* it may be running or not */
	RUNNING,
	FORKED, /* it has been runnable since start_ns, but may be an outsider */
	WAITING,
	IN_DOUBT, /* it was waiting when the switches ended, and has been counted up to then */
};

enum part {
	BLOCKED,
	RUNNABLE,
	PART_COUNT
};

struct wait {
	struct op_held_place *place, *waker;
	enum op_wait_kind kind;
	uint16_t flags;     /* enum op_wait_flag */
	bool state_unknown; /* it may have been preempted */
	bool woken_early;
	bool passed_over;
	uint32_t cpu; /* that the thread left */
	uint64_t start_ns, woken_ns;
	uint64_t counted_ns; /* the time before this is in the counts or in a batch */

	/* Once it has a row, later rows must give the same start. */
	bool has_row;
	uint64_t row_start_ns, boot_offset_ns;
};

struct thread {
	uint32_t key; /* the tid */
	uint32_t pid;
	uint32_t traced_tid; /* 0 unless it differs */
	enum state state;
	bool is_stale; /* nothing has happened to it since the last flush */
	struct wait wait;
	struct op_held_place *sampled; /* for its next switch out */
	uint16_t
		sampled_state; /* enum op_sched_flag; a tracepoint says more than a switch record */
	uint64_t early_waking_ns;
	struct op_wait_batch batches[PART_COUNT];
	struct op_usual_waits usual[PART_COUNT];
};

struct op_waits {
	struct op_engine *engine;
	struct op_held_places places;
	struct op_wait_counts counts;
	struct op_wait_batcher batcher;
	struct op_cpu_runs runs;
	OP_TABLE(struct thread) threads;
	OP_TABLE(struct exited {
		uint32_t key; /* the tid */
		uint64_t time_ns;
	}) exited;
	OP_TABLE(struct alias {
		uint32_t key; /* a tid of the tracepoints */
		uint32_t tid;
	}) aliases;
	bool needs_aliases;
	bool infers_switch_in;
	bool switches_ended;   /* and none has come since */
	uint64_t gap_until_ns; /* those before this are not all there */
	uint64_t threshold_ns, caught_up_ns, give_up_ns, swept_ns;
};

struct op_error *op_waits_new(struct op_engine *engine, struct op_locator *locator,
			      struct op_labeller *labeller, struct op_tallies *tallies,
			      uint32_t event, struct op_waits **out)
{
	struct op_waits *waits = calloc(1, sizeof *waits);
	if (!waits)
		return op_error_no_memory();
	const struct op_engine_config *config = locator->processes->config;
	waits->engine = engine;
	waits->places =
		(struct op_held_places){ .locator = locator, .labeller = labeller, .event = event };
	waits->counts = (struct op_wait_counts){ .places = &waits->places, .tallies = tallies };
	waits->threshold_ns = op_engine_event(engine, event)->count;
	waits->needs_aliases = config->in_pid_namespace;
	waits->batcher = (struct op_wait_batcher){ .counts = &waits->counts,
						   .threshold_ns = waits->threshold_ns };
	memcpy(&waits->batcher.random, config->uuid.bytes, sizeof waits->batcher.random);
	*out = waits;
	return NULL;
}

static void drop(struct op_waits *waits, struct op_held_place **place)
{
	if (*place)
		op_held_place_assign(&waits->places, place, NULL);
}

static void forget_wait(struct op_waits *waits, struct thread *thread, enum state state)
{
	if (thread->wait.place)
		thread->wait.place->is_open = false;
	drop(waits, &thread->wait.place);
	drop(waits, &thread->wait.waker);
	thread->state = state;
}

static void release_thread(struct op_waits *waits, struct thread *thread)
{
	forget_wait(waits, thread, UNSEEN);
	drop(waits, &thread->sampled);
	for (enum part part = 0; part < PART_COUNT; part++)
		drop(waits, &thread->batches[part].place);
}

static void remove_thread(struct op_waits *waits, struct thread *thread)
{
	const uint32_t tid = thread->key;
	release_thread(waits, thread);
	op_table_remove(&waits->aliases, &thread->traced_tid);
	op_table_remove(&waits->threads, &tid);
}

void op_waits_free(struct op_waits *waits)
{
	if (!waits)
		return;
	OP_VEC_EACH(thread, &waits->threads)
		release_thread(waits, thread);
	op_wait_counts_release(&waits->counts);
	op_held_places_release(&waits->places);
	op_cpu_runs_release(&waits->runs);
	op_table_release(&waits->threads);
	op_table_release(&waits->exited);
	op_table_release(&waits->aliases);
	free(waits);
}

/* Short waits. */

static struct op_error *count_batches(struct op_waits *waits, struct thread *thread,
				      uint64_t now_ns)
{
	for (enum part part = 0; part < PART_COUNT; part++)
		OP_TRY(op_wait_batch_count(&waits->batcher, &thread->batches[part], now_ns));
	return NULL;
}

static struct op_error *add_to_batch(struct op_waits *waits, struct thread *thread, enum part part,
				     uint64_t length_ns, uint64_t now_ns)
{
	const struct op_short_wait wait = { .place = thread->wait.place,
					    .kind = part == RUNNABLE ? OP_WAIT_KIND_CPU
								     : thread->wait.kind,
					    .passed_over = thread->wait.passed_over,
					    .length_ns = length_ns };
	return op_wait_batch_add(&waits->batcher, &thread->batches[part], &wait, now_ns);
}

/* Long waits. */

static struct op_held_place *place_of_thread(struct op_waits *waits, struct op_thread_id thread,
					     uint32_t cpu, uint64_t time_ns)
{
	const struct op_thread *known =
		op_table_find(&waits->places.locator->processes->threads, &thread.tid);
	const struct op_record record = { .kind = OP_RECORD_SWITCH_OUT,
					  .pid = thread.pid == OP_NONE && known ? known->pid
										: thread.pid,
					  .tid = thread.tid,
					  .time_ns = time_ns,
					  .sched.place.cpu = cpu };
	return op_held_place_new(&waits->places, &record);
}

/* A thread may have been moved to `cpu` because that one had become idle. */
static struct op_held_place *find_cpu_holder(struct op_waits *waits, const struct thread *thread,
					     uint32_t cpu, uint64_t end_ns)
{
	const struct wait *wait = &thread->wait;
	const uint64_t from_ns = wait->woken_ns ? wait->woken_ns : wait->start_ns;
	struct op_thread_id holder;
	if ((!wait->woken_ns && !wait->state_unknown) || from_ns + LEAST_HELD_NS > end_ns)
		return NULL;
	if (!op_cpu_runs_holder(&waits->runs, cpu, from_ns, end_ns, &holder) &&
	    !((wait->flags & OP_WAIT_PREEMPTED) &&
	      op_cpu_runs_holder(&waits->runs, wait->cpu, from_ns, end_ns, &holder)))
		return NULL;
	return holder.tid == thread->key ? NULL : place_of_thread(waits, holder, cpu, end_ns);
}

/* Suspend is not a wait, so one that goes on after it starts a new row. */
static struct op_wait row_of(const struct op_waits *waits, struct wait *wait, uint64_t end_ns)
{
	const uint64_t offset_ns = op_engine_boot_ns(waits->engine, end_ns) - end_ns;
	const bool was_suspended = wait->has_row && (int64_t)(offset_ns - wait->boot_offset_ns) >
							    (int64_t)SUSPENDED_NS;
	if (!wait->has_row || was_suspended) {
		wait->row_start_ns = was_suspended ? wait->counted_ns : wait->start_ns;
		wait->flags |= was_suspended ? OP_WAIT_BEGAN_BEFORE : 0;
		wait->boot_offset_ns = offset_ns;
		wait->has_row = true;
	}
	const uint64_t woken_ns = OP_MIN(OP_MAX(wait->woken_ns, wait->row_start_ns), end_ns);
	return (struct op_wait){ .flags = wait->flags,
				 .start_ns = wait->row_start_ns + wait->boot_offset_ns,
				 .woken_ns = wait->woken_ns ? woken_ns + wait->boot_offset_ns : 0,
				 .end_ns = end_ns + wait->boot_offset_ns };
}

/* Both kinds. */

static bool is_long(const struct op_waits *waits, const struct wait *wait, uint64_t now_ns)
{
	return now_ns >= wait->start_ns && now_ns - wait->start_ns >= waits->threshold_ns;
}

/* Counts what has not been counted of the thread's wait. `flags` is 0 or OP_WAIT_UNENDED. */
static struct op_error *count_wait(struct op_waits *waits, struct thread *thread, uint64_t end_ns,
				   uint32_t cpu, uint16_t flags)
{
	struct wait *wait = &thread->wait;
	const uint64_t from_ns = wait->counted_ns;
	end_ns = OP_MAX(end_ns, from_ns);
	const uint64_t woken_ns =
		wait->woken_ns ? OP_MIN(OP_MAX(wait->woken_ns, from_ns), end_ns) : end_ns;
	if (!is_long(waits, wait, end_ns)) {
		wait->counted_ns = end_ns;
		OP_TRY(add_to_batch(waits, thread, BLOCKED, woken_ns - from_ns, end_ns));
		return add_to_batch(waits, thread, RUNNABLE, end_ns - woken_ns, end_ns);
	}
	if (flags && end_ns == from_ns)
		return NULL;
	struct op_wait_part part = { .place = wait->place,
				     .kind = wait->kind,
				     .time_ns = end_ns,
				     .blocked_ns = woken_ns - from_ns,
				     .runnable_ns = end_ns - woken_ns,
				     .samples = 1,
				     .is_long = true,
				     .row = row_of(waits, wait, end_ns),
				     .waker = wait->waker,
				     .cpu_holder = find_cpu_holder(waits, thread, cpu, end_ns) };
	part.row.flags |= flags;
	wait->counted_ns = end_ns;
	struct op_error *err = op_wait_counts_add(&waits->counts, &part);
	drop(waits, &part.cpu_holder);
	return err;
}

static void note_if_stall(struct op_waits *waits, struct thread *thread, uint64_t end_ns)
{
	const struct wait *wait = &thread->wait;
	const uint64_t woken_ns = wait->woken_ns ? OP_MIN(wait->woken_ns, end_ns) : end_ns;
	const bool blocked = op_usual_waits_add(&thread->usual[BLOCKED], woken_ns - wait->start_ns,
						wait->start_ns);
	const bool runnable =
		op_usual_waits_add(&thread->usual[RUNNABLE], end_ns - woken_ns, wait->start_ns);
	if ((blocked || runnable) && is_long(waits, wait, end_ns))
		op_engine_keep_detail(waits->engine, blocked ? wait->start_ns : woken_ns, end_ns);
}

/* The thread runs again, on that CPU. */
static struct op_error *end_wait(struct op_waits *waits, struct thread *thread, uint64_t end_ns,
				 uint32_t cpu)
{
	struct wait *wait = &thread->wait;
	struct op_error *err = NULL;
	if (thread->state == FORKED &&
	    (wait->place = place_of_thread(waits, (struct op_thread_id){ thread->pid, thread->key },
					   cpu, wait->start_ns)))
		thread->state = WAITING;
	if (thread->state == WAITING) {
		end_ns = OP_MAX(end_ns, wait->start_ns);
		/* Of a long wait, it is as likely that the real waking was not seen. */
		if (!wait->woken_ns && wait->woken_early && !is_long(waits, wait, end_ns))
			wait->woken_ns = wait->start_ns;
		note_if_stall(waits, thread, end_ns);
		err = count_wait(waits, thread, end_ns, cpu, 0);
	}
	forget_wait(waits, thread, RUNNING);
	return err;
}

/* As far as the record tells. The kernel's symbols tell more: see libop/names/wait_stacks.h. */
static enum op_wait_kind kind_of(const struct op_sched_record *sched)
{
	if (sched->flags & OP_SCHED_RUNNABLE)
		return OP_WAIT_KIND_CPU;
	if (sched->kind && sched->kind < OP_WAIT_KIND_COUNT)
		return sched->kind;
	return sched->flags & OP_SCHED_UNINTERRUPTIBLE ? OP_WAIT_KIND_DISK : OP_WAIT_KIND_UNKNOWN;
}

/* Takes over the reference to `place`, which is NULL without memory. */
static struct op_error *begin_wait(struct op_waits *waits, struct thread *thread,
				   const struct op_sched_record *sched, struct op_held_place *place,
				   uint64_t start_ns)
{
	forget_wait(waits, thread, UNSEEN);
	if (!place)
		return op_error_no_memory();
	const enum op_wait_kind kind = kind_of(sched);
	const bool runnable = kind == OP_WAIT_KIND_CPU;
	thread->wait = (struct wait){
		.place = place,
		.kind = kind,
		.flags = runnable ? OP_WAIT_PREEMPTED : 0,
		.state_unknown = !kind && !(sched->flags & OP_SCHED_BLOCKED),
		.woken_early = thread->early_waking_ns &&
			       start_ns - thread->early_waking_ns < EARLY_WAKING_NS,
		.passed_over = sched->flags & OP_SCHED_PASSED_OVER,
		.cpu = sched->place.cpu,
		.start_ns = start_ns,
		.woken_ns = runnable ? OP_MAX(start_ns, 1) : 0,
		.counted_ns = start_ns,
	};
	place->is_open = true;
	thread->state = WAITING;
	return NULL;
}

/* Nothing more will be heard of the thread, for now. */
static struct op_error *suspend_wait(struct op_waits *waits, struct thread *thread,
				     uint64_t time_ns)
{
	drop(waits, &thread->sampled);
	if (thread->state == WAITING) {
		thread->state = IN_DOUBT;
		thread->is_stale = false;
		OP_TRY(count_wait(waits, thread, time_ns, thread->wait.cpu, OP_WAIT_UNENDED));
	} else if (thread->state != IN_DOUBT) {
		thread->state = UNSEEN;
	}
	return count_batches(waits, thread, time_ns);
}

/* Threads. */

static bool is_thread(uint32_t tid)
{
	return tid && tid != OP_NONE; /* 0 is the idle task, or outside our PID namespace */
}

/* Sets *out to NULL for a thread that is not followed. It is on loan until the table changes. */
static struct op_error *follow(struct op_waits *waits, const struct op_record *record,
			       struct thread **out)
{
	struct thread *thread = op_table_find(&waits->threads, &record->tid);
	*out = NULL;
	if (!thread) {
		if ((record->sched.flags & OP_SCHED_OUTSIDER) || !is_thread(record->tid) ||
		    op_table_find(&waits->exited, &record->tid))
			return NULL;
		if (!(thread = op_table_put(&waits->threads, &record->tid)))
			return op_error_no_memory();
		thread->pid = record->pid;
	}
	if (record->pid != OP_NONE)
		thread->pid = record->pid;
	thread->is_stale = false;
	*out = thread;

	const uint32_t traced_tid = record->sched.traced_tid;
	if (!traced_tid || traced_tid == thread->traced_tid ||
	    (traced_tid == record->tid && !waits->needs_aliases))
		return NULL;
	waits->needs_aliases = true;
	op_table_remove(&waits->aliases, &thread->traced_tid);
	struct alias *alias = op_table_put(&waits->aliases, &traced_tid);
	if (!alias)
		return op_error_no_memory();
	alias->tid = record->tid;
	thread->traced_tid = traced_tid;
	return NULL;
}

/* 0 if it is not known. */
static uint32_t other_tid_of(const struct op_waits *waits, const struct op_sched_record *sched)
{
	if (!waits->needs_aliases)
		return sched->other_tid;
	const struct alias *alias = op_table_find(&waits->aliases, &sched->other_tid);
	return alias ? alias->tid : 0;
}

static struct op_error *switch_in(struct op_waits *waits, const struct op_record *record)
{
	const struct op_sched_record *sched = &record->sched;
	const bool is_outsider = sched->flags & OP_SCHED_OUTSIDER;
	struct thread *thread;
	OP_TRY(follow(waits, record, &thread));
	if (thread) {
		if (is_outsider && thread->state == FORKED)
			thread->state = UNSEEN;
		drop(waits, &thread->sampled);
		OP_TRY(end_wait(waits, thread, record->time_ns, sched->place.cpu));
		if (is_outsider)
			thread->state = UNSEEN;
	}
	return op_cpu_runs_begin(&waits->runs, sched->place.cpu,
				 (struct op_thread_id){ record->pid, record->tid },
				 record->time_ns);
}

/* The thread is leaving a CPU, and was not seen to come. It came no sooner than its waking, or than
 * the CPU's last switch. */
static struct op_error *end_wait_unseen(struct op_waits *waits, struct thread *thread,
					const struct op_sched_record *sched)
{
	const struct wait *wait = &thread->wait;
	if (!(sched->flags & OP_SCHED_NO_SWITCH_IN)) {
		/* One that /proc showed asleep may have been only on its way there. */
		const bool was_woken = wait->woken_ns && !(wait->flags & OP_WAIT_PREEMPTED);
		if (thread->state != WAITING ||
		    ((wait->flags & OP_WAIT_BEGAN_BEFORE) && !was_woken))
			return NULL;
		/* Some kernels leave out a few switches. With its waking, the wait is not lost. */
		if (!wait->woken_ns)
			OP_TRY(op_tallies_note(waits->counts.tallies, waits->places.event,
					       OP_LEDGER_WAIT_GAPS, 1));
	}
	const uint64_t switched_ns = op_cpu_runs_switched_ns(&waits->runs, sched->place.cpu);
	return end_wait(waits, thread, OP_MAX(wait->woken_ns, switched_ns), sched->place.cpu);
}

static struct op_error *leave_cpu(struct op_waits *waits, struct thread *thread,
				  const struct op_record *record)
{
	struct op_sched_record stated;
	const struct op_sched_record *sched = &record->sched;
	if (thread->sampled && thread->sampled_state) {
		stated = *sched;
		stated.flags = (uint16_t)((stated.flags & ~STATE_FLAGS) | thread->sampled_state);
		sched = &stated;
	}
	if (thread->state == WAITING || thread->state == FORKED)
		OP_TRY(end_wait_unseen(waits, thread, sched));
	/* A thread that leaves with no pid has been reaped. */
	if ((sched->flags & (OP_SCHED_OUTSIDER | OP_SCHED_DEAD)) || record->pid == OP_NONE) {
		forget_wait(waits, thread, UNSEEN);
		drop(waits, &thread->sampled);
		return sched->flags & OP_SCHED_DEAD ? count_batches(waits, thread, record->time_ns)
						    : NULL;
	}
	if (sched->place.ip)
		drop(waits, &thread->sampled);
	struct op_held_place *place = thread->sampled ? OP_MOVE(thread->sampled)
						      : op_held_place_new(&waits->places, record);
	return begin_wait(waits, thread, sched, place, record->time_ns);
}

static struct op_error *switch_out(struct op_waits *waits, const struct op_record *record)
{
	const struct op_sched_record *sched = &record->sched;
	struct thread *thread;
	waits->infers_switch_in = sched->flags & OP_SCHED_NO_SWITCH_IN;
	OP_TRY(follow(waits, record, &thread));
	if (thread)
		OP_TRY(leave_cpu(waits, thread, record));
	OP_TRY(op_cpu_runs_end(&waits->runs, sched->place.cpu,
			       (struct op_thread_id){ record->pid, record->tid }, record->time_ns));
	if (!(sched->flags & OP_SCHED_HAS_NEXT))
		return NULL;
	return switch_in(waits, &(struct op_record){ .kind = OP_RECORD_SWITCH_IN,
						     .pid = OP_NONE,
						     .tid = other_tid_of(waits, sched),
						     .time_ns = record->time_ns,
						     .sched.place.cpu = sched->place.cpu });
}

static struct op_error *take_sample(struct op_waits *waits, const struct op_record *record)
{
	struct thread *thread;
	OP_TRY(follow(waits, record, &thread));
	if (!thread)
		return NULL;
	drop(waits, &thread->sampled);
	thread->sampled_state = record->sched.flags & STATE_FLAGS;
	thread->sampled = op_held_place_new(&waits->places, record);
	return thread->sampled ? NULL : op_error_no_memory();
}

static struct op_error *take_waking(struct op_waits *waits, const struct op_record *record)
{
	const struct op_sched_record *sched = &record->sched;
	struct thread *thread;
	if (waits->needs_aliases || (sched->traced_tid && sched->traced_tid != record->tid)) {
		waits->needs_aliases |=
			record->tid != OP_NONE; /* which is one that has been reaped */
		OP_TRY(follow(waits, record, &thread));
	}
	const uint32_t tid = other_tid_of(waits, sched);
	if (!(thread = op_table_find(&waits->threads, &tid)))
		return NULL;
	struct wait *wait = &thread->wait;
	if (thread->state != WAITING) {
		thread->early_waking_ns = record->time_ns;
		if (thread->state == IN_DOUBT)
			forget_wait(waits, thread, UNSEEN);
		return NULL;
	}
	if (wait->woken_ns)
		return NULL;
	wait->woken_ns = OP_MAX(record->time_ns, wait->start_ns);
	if (sched->flags & OP_SCHED_IN_INTERRUPT)
		wait->flags |= OP_WAIT_WOKEN_BY_IRQ;
	else if (!is_thread(record->tid))
		return NULL;
	wait->waker = op_held_place_new(&waits->places, record);
	return wait->waker ? NULL : op_error_no_memory();
}

static struct op_error *take_asleep(struct op_waits *waits, const struct op_record *record)
{
	const struct op_sched_record *sched = &record->sched;
	struct thread *thread;
	OP_TRY(follow(waits, record, &thread));
	if (!thread || thread->state == RUNNING ||
	    (sched->flags & (OP_SCHED_OUTSIDER | OP_SCHED_DEAD)))
		return NULL;
	struct wait *wait = &thread->wait;
	if (thread->state == IN_DOUBT && (sched->flags & OP_SCHED_SAME_WAIT))
		thread->state = WAITING;
	if (thread->state != WAITING) {
		/* None of its time may be counted twice. */
		const uint64_t start_ns =
			OP_MAX(record->time_ns - OP_MIN(sched->place.period, record->time_ns),
			       wait->counted_ns);
		OP_TRY(begin_wait(waits, thread, sched, op_held_place_new(&waits->places, record),
				  start_ns));
		wait->flags |= OP_WAIT_BEGAN_BEFORE;
		wait->state_unknown = false;
		return NULL;
	}
	if (!wait->kind && kind_of(sched) != OP_WAIT_KIND_CPU)
		wait->kind = kind_of(sched);
	if (wait->place->has_address || !sched->place.ip)
		return NULL;
	struct op_held_place *place = op_held_place_new(&waits->places, record);
	if (!place)
		return op_error_no_memory();
	wait->place->is_open = false;
	drop(waits, &wait->place);
	wait->place = place;
	place->is_open = true;
	return NULL;
}

static struct op_error *take_one_wait(struct op_waits *waits, const struct op_record *record)
{
	struct thread *thread;
	OP_TRY(follow(waits, record, &thread));
	if (!thread)
		return NULL;
	OP_TRY(begin_wait(waits, thread, &record->sched, op_held_place_new(&waits->places, record),
			  record->time_ns - OP_MIN(record->sample.period, record->time_ns)));
	return end_wait(waits, thread, record->time_ns, OP_NONE);
}

static struct op_error *take_total(struct op_waits *waits, const struct op_record *record)
{
	if (record->sched.flags & OP_SCHED_ONE_WAIT)
		return take_one_wait(waits, record);
	struct op_wait_part part = { .place = op_held_place_new(&waits->places, record),
				     .kind = kind_of(&record->sched),
				     .time_ns = record->time_ns,
				     .blocked_ns = record->sample.period,
				     .samples = OP_MAX(record->sample.samples, 1),
				     .untimed = record->sched.flags & OP_SCHED_AT_NO_TIME };
	if (!part.place)
		return op_error_no_memory();
	struct op_error *err = op_wait_counts_add(&waits->counts, &part);
	drop(waits, &part.place);
	return err;
}

static struct op_error *end_switches(struct op_waits *waits, const struct op_record *record)
{
	if (is_thread(record->tid)) {
		struct thread *thread = op_table_find(&waits->threads, &record->tid);
		return thread ? suspend_wait(waits, thread, record->time_ns) : NULL;
	}
	const uint64_t time_ns =
		waits->infers_switch_in
			? OP_MIN(record->time_ns, op_cpu_runs_earliest_switch_ns(&waits->runs))
			: record->time_ns;
	OP_VEC_EACH(thread, &waits->threads)
		OP_TRY(suspend_wait(waits, thread, time_ns));
	op_cpu_runs_release(&waits->runs);
	waits->switches_ended = true;
	waits->gap_until_ns = OP_MAX(waits->gap_until_ns, record->time_ns + record->sample.period);
	return NULL;
}

/* A thread that exits has run, even if it was not seen to come. */
static struct op_error *count_last_wait(struct op_waits *waits, struct thread *thread,
					uint64_t time_ns)
{
	if (thread->state == WAITING && thread->wait.woken_ns)
		OP_TRY(end_wait(waits, thread, thread->wait.woken_ns, OP_NONE));
	return count_batches(waits, thread, time_ns);
}

static struct op_error *take_exit(struct op_waits *waits, const struct op_record *record)
{
	struct thread *thread = op_table_find(&waits->threads, &record->tid);
	struct op_error *err = thread ? count_last_wait(waits, thread, record->time_ns) : NULL;
	if (thread)
		remove_thread(waits, thread);
	OP_TRY(err);
	struct exited *exited = op_table_put(&waits->exited, &record->tid);
	if (!exited)
		return op_error_no_memory();
	exited->time_ns = record->time_ns;
	return NULL;
}

static struct op_error *take_fork(struct op_waits *waits, const struct op_record *record)
{
	struct thread *thread = op_table_find(&waits->threads, &record->tid);
	if (thread) /* the end of the last one with this number was not seen */
		OP_TRY(take_exit(waits, record));
	op_table_remove(&waits->exited, &record->tid);
	if (waits->switches_ended || !record->time_ns || !is_thread(record->tid))
		return NULL;
	if (!(thread = op_table_put(&waits->threads, &record->tid)))
		return op_error_no_memory();
	thread->pid = record->pid;
	thread->state = FORKED;
	thread->wait = (struct wait){ .kind = OP_WAIT_KIND_CPU,
				      .flags = OP_WAIT_PREEMPTED,
				      .cpu = OP_NONE,
				      .start_ns = record->time_ns,
				      .woken_ns = record->time_ns,
				      .counted_ns = record->time_ns };
	return NULL;
}

/* A batch is of one name and one program. */
static struct op_error *take_new_name(struct op_waits *waits, const struct op_record *record)
{
	if (record->kind == OP_RECORD_EXEC) { /* another thread may have taken the first's number */
		op_table_remove(&waits->exited, &record->tid);
		OP_TRY(op_held_places_locate_process(&waits->places, record->pid));
	}
	struct thread *thread = op_table_find(&waits->threads, &record->tid);
	return thread ? count_batches(waits, thread, record->time_ns) : NULL;
}

struct op_error *op_waits_consume(struct op_waits *waits, const struct op_record *record)
{
	if (record->kind >= OP_RECORD_SWITCH_IN && record->kind <= OP_RECORD_WAKING) {
		if (record->time_ns < waits->gap_until_ns)
			return NULL;
		waits->switches_ended = false;
	}
	switch (record->kind) {
	case OP_RECORD_SWITCH_IN:
		return switch_in(waits, record);
	case OP_RECORD_SWITCH_OUT:
		return switch_out(waits, record);
	case OP_RECORD_SWITCH_SAMPLE:
		return take_sample(waits, record);
	case OP_RECORD_WAKING:
		return take_waking(waits, record);
	case OP_RECORD_ASLEEP:
		return take_asleep(waits, record);
	case OP_RECORD_WAIT_TOTAL:
		return take_total(waits, record);
	case OP_RECORD_SWITCHES_END:
		return end_switches(waits, record);
	case OP_RECORD_FORK:
		return take_fork(waits, record);
	case OP_RECORD_EXIT:
		return take_exit(waits, record);
	case OP_RECORD_EXEC:
	case OP_RECORD_RENAME:
		return take_new_name(waits, record);
	default:
		return NULL;
	}
}

/* Time. */

struct op_error *op_waits_caught_up(struct op_waits *waits, uint64_t time_ns)
{
	waits->caught_up_ns = OP_MAX(waits->caught_up_ns, time_ns);
	if (time_ns > waits->swept_ns + OP_SECOND_NS) {
		waits->swept_ns = time_ns;
		op_shared_stacks_release(&waits->places.stacks);
		for (size_t i = waits->exited.count; i--;) {
			const struct exited exited = waits->exited.items[i];
			if (exited.time_ns + EXIT_LINGER_NS < time_ns)
				op_table_remove(&waits->exited, &exited.key);
		}
	}
	return op_held_places_settle(&waits->places, time_ns,
				     time_ns - OP_MIN(time_ns, waits->threshold_ns));
}

struct op_error *op_waits_retry(struct op_waits *waits, uint64_t give_up_ns)
{
	waits->give_up_ns = give_up_ns;
	OP_TRY(op_held_places_retry(&waits->places, give_up_ns));
	return op_wait_counts_retry(&waits->counts, give_up_ns);
}

bool op_waits_is_waiting(const struct op_waits *waits, uint64_t up_to_ns)
{
	OP_VEC_EACH(thread, &waits->threads) {
		const struct op_held_place *place = thread->wait.place;
		if (thread->state == WAITING && !place->record &&
		    place->located.time_ns >= waits->give_up_ns &&
		    place->located.time_ns <= up_to_ns && !op_held_place_is_ready(place))
			return true;
	}
	return op_wait_counts_has_up_to(&waits->counts, up_to_ns);
}

struct op_error *op_waits_flush(struct op_waits *waits)
{
	/* Without switches in, any thread may have been running since its CPU's last switch. */
	const uint64_t now_ns =
		waits->infers_switch_in
			? OP_MIN(waits->caught_up_ns, op_cpu_runs_earliest_switch_ns(&waits->runs))
			: waits->caught_up_ns;
	for (size_t i = waits->threads.count; i--;) {
		struct thread *thread = &waits->threads.items[i];
		if (thread->state == WAITING && is_long(waits, &thread->wait, now_ns))
			OP_TRY(count_wait(waits, thread, now_ns, thread->wait.cpu,
					  OP_WAIT_UNENDED));
		OP_TRY(count_batches(waits, thread, now_ns));

		/* It may have ended unseen. One that is only busy loses nothing. */
		if (thread->is_stale && thread->state != WAITING &&
		    waits->caught_up_ns > thread->wait.counted_ns + EXIT_LINGER_NS)
			remove_thread(waits, thread);
		else
			thread->is_stale = true;
	}
	op_shared_stacks_release(&waits->places.stacks);
	return NULL;
}

void op_waits_keep_texts(const struct op_waits *waits, struct op_text_pool *pool)
{
	op_held_places_keep_texts(&waits->places, pool);
}
