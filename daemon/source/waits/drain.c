/* Reads the rings of switches, pairs each with its stack, and pushes them to the queue. It makes no
 * system call. */
#include "daemon/source/waits/state.h"

/* Two events' records of one switch. */
#define REPEATED_WITHIN_NS (2 * OP_MILLISECOND_NS)

enum {
	LONGEST_TIMES_BYTES = 1536, /* a waking with the kernel's longest usual chain */

	/* A tracepoint's common_flags. */
	IN_HARD_IRQ = 0x08,
	IN_SOFT_IRQ = 0x10,

	/* sched_switch's prev_state. The bits above these say that it was preempted. */
	STATE_MASK = 0xff,
	STATE_UNINTERRUPTIBLE = 0x02,
	STATE_DEAD = 0x30,
	STATE_NO_LOAD = 0x400, /* before Linux 4.14: an idle kernel thread */
};

struct pass {
	struct op_switches *waits;
	struct op_wait_cpu *cpu;
	bool lend;
	struct op_user_stack user;
};

/* Stacks. */

/* The start of every sample. */
struct stamp {
	uint32_t tid;
	uint64_t time_ns;
};

/* A ring is read a word at a time here, so that a record which wraps need not be copied. */
static struct stamp stamp_at(const struct op_ring *ring, uint32_t position)
{
	struct stamp stamp;
	memcpy(&stamp.tid, ring->data + op_ring_offset(ring, position + 16) + 4, sizeof stamp.tid);
	memcpy(&stamp.time_ns, ring->data + op_ring_offset(ring, position + 24),
	       sizeof stamp.time_ns);
	return stamp;
}

/* Steps over the stacks of earlier switches. True if the next is that of this one, which was
 * written just before it. */
static bool find_stack(struct op_wait_cpu *cpu, const struct op_record *out)
{
	struct op_wait_ring *stacks = &cpu->stacks;
	struct op_perf_header header;
	for (; stacks->position != stacks->head; stacks->position += header.size) {
		if (!op_ring_peek(&stacks->ring, stacks->position, stacks->head, &header)) {
			stacks->position = stacks->head;
			return false;
		}
		if (header.type != OP_PERF_RECORD_SAMPLE)
			continue;
		const struct stamp stamp = stamp_at(&stacks->ring, stacks->position);
		if (stamp.time_ns > out->time_ns)
			return false;
		if (stamp.tid == out->tid && stamp.time_ns >= cpu->last_switch_ns)
			return true;
	}
	return false;
}

/* The place borrows from the pass and the sampler's scratch. */
static bool take_stack(struct pass *pass, struct op_record *out)
{
	struct op_sampler *sampler = pass->waits->sampler;
	struct op_wait_ring *stacks = &pass->cpu->stacks;
	const uint32_t at = op_ring_offset(&stacks->ring, stacks->position);
	struct op_perf_header header;
	struct op_cursor body;
	struct op_perf_decoded decoded;
	if (!op_ring_read(&stacks->ring, &stacks->position, stacks->head, &sampler->spill, &header,
			  &body) ||
	    op_perf_decode(&pass->waits->stacks_layout, &header, &body, &sampler->scratch,
			   &decoded) != OP_PERF_DECODED)
		return false;
	op_record_cost_add(&pass->waits->meter.stack, out->time_ns - decoded.record.time_ns);
	out->sched.place = decoded.record.sample;
	out->sched.place.cpu = pass->cpu->number;
	if (decoded.raw.left)
		out->sched.traced_tid = (uint32_t)op_trace_field_read(
			pass->waits->can.sched_switch.own_tid, decoded.raw);
	if (sampler->registers &&
	    op_user_stack_take(sampler->registers, op_user_registers_mask(sampler->registers),
			       &decoded, &pass->user)) {
		out->sched.place.user = &pass->user;
		if (pass->lend && at + header.size <= stacks->ring.size)
			out->sched.flags |= OP_SCHED_STACK_LENT;
	}
	return true;
}

/* Switches. */

static struct op_record sched_record(const struct pass *pass, enum op_record_kind kind,
				     const struct op_record *from)
{
	return (struct op_record){ .kind = kind,
				   .pid = from->pid,
				   .tid = from->tid,
				   .time_ns = from->time_ns,
				   .sched.place.cpu = pass->cpu->number };
}

/* Notes a switch in the table, and flags its record if the engine is not to count it. Rings are
 * read one by one, so a later switch of the thread may have been noted already. *out is NULL unless
 * this one is the latest, of a thread whose waits come from its switches. */
static struct op_error *note_switch(struct op_switches *waits, struct op_record *record,
				    struct op_waiter **out)
{
	*out = NULL;
	if (!record->tid || record->tid == OP_NONE) { /* the idle task, or one that was reaped */
		record->sched.flags |= OP_SCHED_OUTSIDER;
		return NULL;
	}
	struct op_waiter *thread = op_switches_thread(waits, record->tid);
	if (!thread)
		return op_error_no_memory();
	if (record->pid != OP_NONE)
		thread->pid = record->pid;
	else if (thread->pid)
		record->pid = thread->pid;

	const bool wanted = op_switches_wants(waits, record->pid, record->time_ns);
	const bool polled = thread->is_polled && record->time_ns >= thread->polled_ns;
	if (polled || !wanted)
		record->sched.flags |= OP_SCHED_OUTSIDER;
	if (polled && thread->is_off) /* polling will end its wait, and must be the only one to */
		record->pid = record->tid = 0;
	if (polled)
		return NULL;
	if (record->kind == OP_RECORD_SWITCH_OUT) {
		thread->waits += !op_switches_is_own(waits, record->pid);
		waits->budget.uncharged.waits++;
	} else if (record->time_ns > thread->counted_ns) {
		thread->counts.runs++;
	}
	if (record->time_ns < thread->changed_ns)
		return NULL;
	thread->changed_ns = record->time_ns;
	thread->is_off = record->kind == OP_RECORD_SWITCH_OUT;
	thread->is_placed = thread->was_seen = false;
	thread->is_unsure &= record->time_ns < waits->traced_ns;
	*out = thread;
	return NULL;
}

static struct op_error *push_out(struct pass *pass, const struct op_record *from, uint16_t flags,
				 uint64_t cgroup)
{
	struct op_switches *waits = pass->waits;
	struct op_record record = sched_record(pass, OP_RECORD_SWITCH_OUT, from);
	record.sched.flags = flags;
	record.sched.place.cgroup = cgroup;
	struct op_waiter *thread;
	OP_TRY(note_switch(waits, &record, &thread));
	const bool placed = find_stack(pass->cpu, &record) &&
			    !(record.sched.flags & OP_SCHED_OUTSIDER) && take_stack(pass, &record);
	pass->cpu->last_switch_ns = record.time_ns;
	if (record.tid && waits->best == OP_DETAIL_STACKS &&
	    !(waits->stacks_of_target && (record.sched.flags & OP_SCHED_OUTSIDER))) {
		/* It costs the kernel most of that even if the ring has no room for it. */
		const bool thinned =
			waits->others != OP_DETAIL_STACKS || (thread && thread->listed);
		waits->budget.uncharged.stack_records +=
			thinned ? 1.0 / OP_THINNED_STACK_PERIOD : 1;
		if (thinned && !placed)
			record.sched.flags |= OP_SCHED_PASSED_OVER;
	}
	if (thread) {
		/* /proc cannot say where a thread was preempted. */
		thread->is_placed = placed || (flags & OP_SCHED_RUNNABLE);
		thread->has_exited |= flags & OP_SCHED_DEAD;
	}
	return op_order_push(waits->order, &record);
}

static struct op_error *push_in(struct pass *pass, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
	struct op_record record =
		sched_record(pass, OP_RECORD_SWITCH_IN,
			     &(struct op_record){ .pid = pid, .tid = tid, .time_ns = time_ns });
	struct op_waiter *thread;
	OP_TRY(note_switch(pass->waits, &record, &thread));
	return op_order_push(pass->waits->order, &record);
}

static bool is_repeated(struct op_wait_cpu *cpu, uint32_t from, uint32_t to, uint64_t time_ns)
{
	const bool same = cpu->last_switch.from == from && cpu->last_switch.to == to &&
			  time_ns - cpu->last_ns < REPEATED_WITHIN_NS;
	cpu->last_switch = (struct op_switch){ from, to };
	return same;
}

static struct op_error *take_switch_record(struct pass *pass, struct op_record *from, uint16_t misc)
{
	const bool out = misc & OP_PERF_MISC_SWITCH_OUT;
	/* A thread that has been reaped has no number at its last switch. */
	if (out && from->tid == OP_NONE && pass->cpu->last_switch.to != OP_NONE) {
		from->tid = pass->cpu->last_switch.to;
		pass->cpu->last_switch = (struct op_switch){ from->tid, OP_NONE };
		return push_out(pass, from, OP_SCHED_DEAD, 0);
	}
	if (is_repeated(pass->cpu, out ? from->tid : OP_NONE, out ? OP_NONE : from->tid,
			from->time_ns))
		return NULL;
	op_switches_count_helpers(pass->waits, from->tid, 0);
	if (!out)
		return push_in(pass, from->pid, from->tid, from->time_ns);
	if (misc & OP_PERF_MISC_SWITCH_PREEMPTED)
		return push_out(pass, from, OP_SCHED_RUNNABLE, 0);
	return push_out(pass, from, pass->waits->can.preempt_flag ? OP_SCHED_BLOCKED : 0, 0);
}

static uint16_t flags_of_state(uint64_t state)
{
	if (!(state & STATE_MASK))
		return OP_SCHED_RUNNABLE;
	if (state & STATE_DEAD)
		return OP_SCHED_DEAD;
	if ((state & STATE_UNINTERRUPTIBLE) && !(state & STATE_NO_LOAD))
		return OP_SCHED_BLOCKED | OP_SCHED_UNINTERRUPTIBLE;
	return OP_SCHED_BLOCKED;
}

static struct op_error *take_sched_switch(struct pass *pass, struct op_perf_decoded *decoded)
{
	const struct op_sched_tracepoint *fields = &pass->waits->can.sched_switch;
	struct op_record *from = &decoded->record;
	const uint32_t next = (uint32_t)op_trace_field_read(fields->other_tid, decoded->raw);
	const uint16_t flags = flags_of_state(op_trace_field_read(fields->state, decoded->raw));
	from->tid =
		(uint32_t)op_trace_field_read(fields->own_tid, decoded->raw); /* even if reaped */
	if (is_repeated(pass->cpu, from->tid, next, from->time_ns))
		return NULL;
	op_switches_count_helpers(pass->waits, from->tid, next);
	if (from->tid)
		OP_TRY(push_out(pass, from, flags, from->sample.cgroup));
	else
		pass->cpu->last_switch_ns = from->time_ns;
	return push_in(pass, next ? OP_NONE : 0, next, from->time_ns);
}

static struct op_error *take_waking(const struct pass *pass, const struct op_perf_decoded *decoded)
{
	struct op_switches *waits = pass->waits;
	const struct op_sched_tracepoint *fields = &waits->can.sched_waking;
	struct op_record record = sched_record(pass, OP_RECORD_WAKING, &decoded->record);
	if (decoded->record.sample.chain_length) {
		record.sched.place = decoded->record.sample;
		record.sched.place.cpu = pass->cpu->number;
		waits->budget.uncharged.chain_records++;
	}
	record.sched.place.cgroup = decoded->record.sample.cgroup;
	record.sched.traced_tid = (uint32_t)op_trace_field_read(fields->own_tid, decoded->raw);
	record.sched.other_tid = (uint32_t)op_trace_field_read(fields->other_tid, decoded->raw);
	op_switches_count_helpers(waits, record.tid, record.sched.other_tid);
	if (op_trace_field_read(fields->flags, decoded->raw) & (IN_HARD_IRQ | IN_SOFT_IRQ))
		record.sched.flags |= OP_SCHED_IN_INTERRUPT;
	if (!op_switches_wants(waits, record.pid, record.time_ns))
		record.sched.flags |= OP_SCHED_OUTSIDER;
	return op_order_push(waits->order, &record);
}

/* Losses. A wait can begin on one CPU and end on another, so while any ring is losing switches,
 * those of the others would make false waits, and are ignored too. */

static struct op_error *lose_from(struct op_switches *waits, uint64_t time_ns)
{
	const bool in_gap = waits->traced_ns == UINT64_MAX;
	if (in_gap && waits->gap_ns <= time_ns)
		return NULL;
	waits->traced_ns = UINT64_MAX;
	waits->budget.fell_behind = true;
	if (!in_gap)
		OP_TRY(op_switches_add_to_ledger(waits, OP_LEDGER_WAIT_GAPS, 1));
	return op_switches_begin_gap(waits, time_ns);
}

static struct op_error *take_loss(struct pass *pass, struct op_cursor body)
{
	op_cursor_u64(&body); /* an id */
	const uint64_t lost = op_cursor_u64(&body);
	pass->waits->budget.uncharged.plain_records += (double)lost;
	OP_TRY(op_switches_add_to_ledger(pass->waits, OP_LEDGER_WAIT_LOST_SWITCHES, lost));
	pass->cpu->last_switch = (struct op_switch){ OP_NONE, OP_NONE };
	const bool expected = pass->cpu->expects_lost;
	pass->cpu->expects_lost = false;
	return expected ? NULL : lose_from(pass->waits, pass->cpu->last_ns);
}

/* Of the kinds of record in a ring of times; false for any other. */
static bool decode(struct op_switches *waits, const struct op_perf_header *header,
		   struct op_cursor body, struct op_perf_decoded *out)
{
	if (header->type == OP_PERF_RECORD_SAMPLE)
		return op_perf_decode(&waits->times_layout, header, &body, &waits->sampler->scratch,
				      out) == OP_PERF_DECODED;
	*out = (struct op_perf_decoded){ 0 };
	return (header->type == OP_PERF_RECORD_SWITCH ||
		header->type == OP_PERF_RECORD_SWITCH_CPU_WIDE) &&
	       op_perf_decode_trailer(&waits->times_layout, &body, out);
}

/* The kernel tells of a loss only after it, which is too late for the other rings' records. */
static struct op_error *check_room(struct op_switches *waits, struct op_wait_cpu *cpu)
{
	struct op_wait_ring *times = &cpu->times;
	const uint32_t head = op_ring_head(&times->ring);
	if (head - times->ring.tail < times->ring.size - LONGEST_TIMES_BYTES)
		return NULL;
	times->head = head;
	uint64_t last_ns = cpu->last_ns;
	struct op_perf_header header;
	struct op_cursor body;
	struct op_perf_decoded decoded;
	for (uint32_t at = times->position;
	     at != head &&
	     op_ring_read(&times->ring, &at, head, &waits->sampler->spill, &header, &body);)
		if (decode(waits, &header, body, &decoded))
			last_ns = decoded.record.time_ns;
	cpu->was_full = true;
	return lose_from(waits, last_ns);
}

/* Rings. */

static struct op_error *take_record(struct pass *pass, const struct op_perf_header *header,
				    struct op_perf_decoded *decoded)
{
	const struct op_switches *waits = pass->waits;
	const uint64_t time_ns = decoded->record.time_ns;
	if (time_ns > waits->gap_ns && time_ns < waits->traced_ns) {
		pass->cpu->last_switch = (struct op_switch){ OP_NONE, OP_NONE };
		return NULL;
	}
	if (header->type != OP_PERF_RECORD_SAMPLE)
		return take_switch_record(pass, &decoded->record, header->misc);
	const struct op_sched_tracepoint *fields = &waits->can.sched_switch;
	if (op_trace_field_read(fields->type, decoded->raw) == fields->id)
		return take_sched_switch(pass, decoded);
	return take_waking(pass, decoded);
}

static struct op_error *drain_cpu(struct pass *pass)
{
	struct op_switches *waits = pass->waits;
	struct op_wait_cpu *cpu = pass->cpu;
	struct op_wait_ring *times = &cpu->times;
	if (times->position == times->head)
		return NULL;
	if (cpu->stacks.ring.control)
		cpu->stacks.head = op_ring_head(&cpu->stacks.ring);
	while (times->position != times->head) {
		struct op_perf_header header;
		struct op_cursor body;
		struct op_perf_decoded decoded;
		if (!op_ring_read(&times->ring, &times->position, times->head,
				  &waits->sampler->spill, &header, &body)) {
			OP_TRY(lose_from(waits, cpu->last_ns));
		} else if (header.type == OP_PERF_RECORD_LOST) {
			OP_TRY(take_loss(pass, body));
		} else if (decode(waits, &header, body, &decoded)) {
			waits->budget.uncharged.plain_records++;
			waits->budget.all_records++;
			OP_TRY(take_record(pass, &header, &decoded));
			cpu->last_ns = decoded.record.time_ns;
		}
	}
	op_ring_release_to(&times->ring, times->position);
	cpu->expects_lost = cpu->was_full;
	cpu->was_full = false;
	return NULL;
}

void op_switches_mark_rings(struct op_switches *waits)
{
	OP_VEC_EACH(cpu, &waits->cpus)
		cpu->times.head = op_ring_head(&cpu->times.ring);
}

/* sched_switch does not give the process of the thread that comes next. For a new thread, its fork
 * does, which the rings of samples have queued by now. */
static struct op_error *learn_forks(struct op_switches *waits)
{
	for (size_t i = waits->queued; i < waits->order->queue.count; i++) {
		const struct op_record *record = (const void *)(waits->order->records.bytes +
								waits->order->queue.items[i].at);
		if (record->kind != OP_RECORD_FORK || !record->tid)
			continue;
		struct op_waiter *thread = op_switches_thread(waits, record->tid);
		if (!thread)
			return op_error_no_memory();
		thread->pid = record->pid;
		OP_TRY(op_switches_note_fork(waits, record));
	}
	return NULL;
}

struct op_error *op_switches_drain_rings(struct op_switches *waits, bool lend)
{
	OP_TRY(learn_forks(waits));
	OP_VEC_EACH(cpu, &waits->cpus)
		OP_TRY(check_room(waits, cpu));
	OP_VEC_EACH(cpu, &waits->cpus)
		OP_TRY(drain_cpu(&(struct pass){ .waits = waits, .cpu = cpu, .lend = lend }));
	if (waits->traced_ns == UINT64_MAX)
		waits->traced_ns = op_switches_now_ns(waits);
	waits->queued = waits->order->queue.count;
	return NULL;
}

void op_switches_release_stacks(struct op_switches *waits)
{
	OP_VEC_EACH(cpu, &waits->cpus)
		if (cpu->stacks.position != cpu->stacks.ring.tail)
			op_ring_release_to(&cpu->stacks.ring, cpu->stacks.position);
}
