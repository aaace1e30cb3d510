/* Reads the rings, and pushes their records to the queue. It makes system calls only when a ring
 * may have been full, to ask what was lost. */
#include "daemon/source/rings/state.h"

/* A mapping of the longest path, and the LOST record that may have to go before it. */
enum {
	LONGEST_TRACKING_BYTES = 4096 + 256
};

static struct op_error *queue_ledger(const struct op_sampler *sampler, uint64_t time_ns,
				     struct op_ledger_record ledger)
{
	if (!ledger.value)
		return NULL;
	return op_order_push(sampler->order, &(struct op_record){ .kind = OP_RECORD_LEDGER,
								  .time_ns = time_ns,
								  .ledger = ledger });
}

struct op_error *op_queue_gap(const struct op_sampler *sampler, uint32_t event,
			      bool tracking_broken)
{
	return queue_ledger(sampler, sampler->order->latest_ns,
			    (struct op_ledger_record){ event, OP_LEDGER_GAPS, 1, tracking_broken });
}

static struct op_error *queue_item(const struct op_sampler *sampler, const struct op_cpu *cpu,
				   uint32_t event, enum op_ledger_item item, uint64_t value)
{
	return queue_ledger(
		sampler, cpu->last_record_ns ? cpu->last_record_ns : sampler->order->latest_ns,
		(struct op_ledger_record){ event, item, value, item == OP_LEDGER_LOST_TRACKING });
}

static inline bool is_wanted(const struct op_sampler *sampler, struct op_cpu_event *cpu_event,
			     const struct op_record *record)
{
	if (!cpu_event->picks)
		return true;
	const bool wanted =
		op_descendants_hold(&sampler->descendants, record->pid, record->time_ns);
	++*(wanted ? &cpu_event->picked : &cpu_event->passed_over);
	return wanted;
}

/* The kernel does not say whose samples it dropped. Where other processes had samples too, the
 * target's are taken to be the same share as in the ring, and the rest is a gap. */
static struct op_error *queue_lost_samples(const struct op_sampler *sampler,
					   const struct op_cpu *cpu, struct op_cpu_event *cpu_event,
					   uint64_t lost)
{
	if (lost && cpu_event->passed_over) {
		lost = lost * cpu_event->picked /
		       ((uint64_t)cpu_event->picked + cpu_event->passed_over);
		OP_TRY(queue_item(sampler, cpu, cpu_event->event, OP_LEDGER_GAPS, 1));
	}
	cpu_event->lost += lost;
	return queue_item(sampler, cpu, cpu_event->event, OP_LEDGER_LOST_RING, lost);
}

/* Timer-led counters. */

static uint64_t led_increase(struct op_led_counter *led, uint64_t total)
{
	/* The SH-4A driver lets a 32-bit counter's wrap through as a step back. */
	const uint64_t increase =
		total >= led->total ? total - led->total : (uint32_t)(total - led->total);
	const bool known = led->state != OP_LED_UNSET;
	led->total = total;
	led->state = OP_LED_RUNNING;
	return known ? increase : 0;
}

/* Sets how many samples the record stands for, which may be 0, and their period. */
static void led_charge(struct op_led_counter *led, uint64_t increase,
		       struct op_sample_record *sample)
{
	if (!led->count) {
		sample->samples = increase > 0;
		sample->period = increase;
		return;
	}
	led->carry += increase;
	sample->samples = (uint32_t)OP_MIN(led->carry / led->count, UINT32_MAX);
	sample->period = sample->samples * led->count;
	led->carry -= sample->period;
}

static void led_mark_loss(struct op_led_counter *led)
{
	if (led->state == OP_LED_RUNNING)
		led->state = OP_LED_AFTER_LOSS;
}

/* What was counted while the ring was full is the size of the loss, and has no address. */
static struct op_error *queue_led_loss(const struct op_sampler *sampler, const struct op_cpu *cpu,
				       struct op_cpu_event *cpu_event, uint64_t total)
{
	struct op_sample_record lost;
	led_charge(&cpu_event->led, led_increase(&cpu_event->led, total), &lost);
	return queue_lost_samples(sampler, cpu, cpu_event, lost.samples);
}

static struct op_error *read_led_sample(const struct op_sampler *sampler, const struct op_cpu *cpu,
					struct op_cpu_event *cpu_event,
					struct op_perf_decoded *decoded)
{
	struct op_record *record = &decoded->record;
	record->sample.samples = 0;
	struct op_perf_reading counter;
	if (!op_perf_decode_reading(cpu_event->layout.read_format, decoded->counters, 1, &counter))
		return queue_item(sampler, cpu, cpu_event->event, OP_LEDGER_LOST_MALFORMED, 1);
	if (cpu_event->led.state == OP_LED_AFTER_LOSS)
		return queue_led_loss(sampler, cpu, cpu_event, counter.value);

	const uint64_t increase = led_increase(&cpu_event->led, counter.value);
	if (is_wanted(sampler, cpu_event, record))
		led_charge(&cpu_event->led, increase, &record->sample);
	return NULL;
}

/* Losses. */

static struct op_error *queue_event_losses(struct op_sampler *sampler, struct op_cpu *cpu,
					   struct op_cpu_event *cpu_event)
{
	uint64_t lost = 0;
	struct op_perf_reading reading = { 0 };
	OP_VEC_EACH(event_fd, &cpu_event->fds) {
		if (op_event_fd_read(sampler, cpu_event, event_fd, &reading)) {
			lost += reading.lost - event_fd->lost;
			event_fd->lost = reading.lost;
		}
	}
	if (!lost)
		return NULL;
	cpu_event->liveness.active = true;
	if (cpu_event == &cpu->tracking)
		return queue_item(sampler, cpu, OP_NONE, OP_LEDGER_LOST_TRACKING, lost);
	if (!cpu_event->timer_led)
		return queue_lost_samples(sampler, cpu, cpu_event, lost * cpu_event->multiple);

	/* While it runs, the ring may still hold totals older than this one. */
	return sampler->running ? NULL : queue_led_loss(sampler, cpu, cpu_event, reading.value);
}

struct op_error *op_cpu_queue_losses(struct op_sampler *sampler, struct op_cpu *cpu)
{
	/* The kernel writes a LOST only before another record, and none comes once paused. */
	const bool unreported = cpu->maybe_lost && !sampler->running;
	cpu->maybe_lost &= sampler->running;
	if (!sampler->features.lost_counts)
		return unreported ? op_queue_gap(sampler, OP_NONE, true) : NULL;

	OP_TRY(queue_event_losses(sampler, cpu, &cpu->tracking));
	for (size_t i = 0; i < sampler->evsels.count; i++)
		if (!cpu->events[i].timer_led || !sampler->running)
			OP_TRY(queue_event_losses(sampler, cpu, &cpu->events[i]));
	return NULL;
}

/* LOST counts every kind of record together. Where the kernel can split it, we ask. */
static struct op_error *take_loss(struct op_sampler *sampler, struct op_cpu *cpu,
				  struct op_record *record)
{
	bool all_timer_led = true;
	for (size_t i = 0; i < sampler->evsels.count; i++) {
		led_mark_loss(&cpu->events[i].led);
		cpu->events[i].liveness.active = true;
		all_timer_led &= cpu->events[i].timer_led;
	}
	if (sampler->features.lost_counts) {
		cpu->maybe_lost = true;
		return NULL;
	}
	if (all_timer_led)
		return op_queue_gap(sampler, OP_NONE, true);
	struct op_cpu_event *cpu_event = cpu->events;
	if (sampler->evsels.count > 1 || !cpu_event->fds.count) {
		record->ledger.event = OP_NONE;
		return op_order_push(sampler->order, record);
	}
	const uint64_t lost = record->ledger.value * cpu_event->multiple;
	if (cpu_event->passed_over) {
		OP_TRY(op_queue_gap(sampler, OP_NONE, true));
		return queue_lost_samples(sampler, cpu, cpu_event, lost);
	}
	cpu_event->lost += lost;
	record->ledger.event = cpu_event->event;
	record->ledger.value = lost;
	return op_order_push(sampler->order, record);
}

/* Records. */

static struct op_cpu_event *event_with_id(const struct op_cpu *cpu, uint64_t id)
{
	const struct op_route *route = op_table_find(&cpu->routes, &id);
	return route ? route->cpu_event : NULL;
}

/* For a kernel that cannot be told the depth. */
static void cut_chain(struct op_sample_record *sample, uint32_t depth)
{
	uint32_t length = 0;
	for (; length < sample->chain_length && depth; length++)
		depth -= sample->chain[length] < OP_CHAIN_FIRST_MARKER;
	sample->chain_length = length;
}

static inline struct op_error *pass_on(const struct op_sampler *sampler, const struct op_cpu *cpu,
				       struct op_cpu_event *cpu_event, struct op_record *record)
{
	if (!cpu_event->timer_led) {
		if (!is_wanted(sampler, cpu_event, record))
			return NULL;
		record->sample.samples = cpu_event->multiple;
		cpu_event->taken.samples += cpu_event->multiple;
		cpu_event->taken.period += record->sample.period;
	}
	if (!cpu_event->keep[record->sample.mode]) {
		cpu_event->filtered += record->sample.samples;
		return NULL;
	}
	if (record->sample.chain_length && !sampler->features.stack_limit)
		cut_chain(&record->sample, sampler->stack_depth);
	record->sample.event = cpu_event->event;
	record->sample.cpu = cpu->number;
	return op_order_push(sampler->order, record);
}

/* Out of line, so that a usual sample stays in registers. */
static __attribute__((noinline)) struct op_error *
take_any_sample(struct op_sampler *sampler, struct op_cpu *cpu, struct op_cpu_event *cpu_event,
		struct op_perf_header header, struct op_cursor body)
{
	struct op_perf_decoded decoded;
	if (!cpu_event || op_perf_decode(&cpu_event->layout, &header, &body, &sampler->scratch,
					 &decoded) != OP_PERF_DECODED)
		return queue_item(sampler, cpu, cpu_event ? cpu_event->event : OP_NONE,
				  OP_LEDGER_LOST_MALFORMED, 1);

	struct op_sample_record *sample = &decoded.record.sample;
	cpu->last_record_ns = decoded.record.time_ns;
	cpu_event->liveness.active = true;
	if (cpu_event->timer_led) {
		OP_TRY(read_led_sample(sampler, cpu, cpu_event, &decoded));
		if (!sample->samples)
			return NULL;
	}
	struct op_user_stack user;
	if (sampler->registers &&
	    op_user_stack_take(sampler->registers, cpu_event->layout.sample_regs_user, &decoded,
			       &user)) {
		user.chain_is_spare = sampler->by_tables;
		sample->user = &user;
	}
	return pass_on(sampler, cpu, cpu_event, &decoded.record);
}

static struct op_error *take_sample(struct op_sampler *sampler, struct op_cpu *cpu,
				    const struct op_perf_header *header,
				    const struct op_cursor *body)
{
	struct op_cpu_event *cpu_event = cpu->events;
	if (sampler->evsels.count > 1)
		cpu_event =
			event_with_id(cpu, op_perf_record_id(&cpu->tracking.layout, header, *body));
	struct op_record record; /* a usual one has no counter to read, and no user stack */
	if (!cpu_event ||
	    !op_perf_decode_usual(&cpu_event->layout, header->misc, body->at, body->left, &record))
		return take_any_sample(sampler, cpu, cpu_event, *header, *body);
	cpu->last_record_ns = record.time_ns;
	cpu_event->liveness.active = true;
	return pass_on(sampler, cpu, cpu_event, &record);
}

static struct op_error *take_throttle(struct op_sampler *sampler, struct op_cpu_event *cpu_event,
				      const struct op_record *record)
{
	cpu_event->led.state = OP_LED_UNSET; /* the counter runs on while its timer is throttled */
	/* The limit is for each tick, and an idle CPU has none, so a timer runs into it there. A
	 * counter that does is counting real work: interrupts and softirqs also run as pid 0. */
	if (record->pid || (cpu_event->hardware && !cpu_event->timer_led)) {
		cpu_event->throttles++;
		return op_order_push(sampler->order, record);
	}
	if (!op_request_is_system_wide(&sampler->request))
		return NULL;
	return op_sampler_note(sampler, "The kernel stopped sampling a CPU that stayed idle, so "
					"idle time is under-counted.");
}

static struct op_error *take_other(struct op_sampler *sampler, struct op_cpu *cpu,
				   const struct op_perf_header *header,
				   const struct op_cursor *body)
{
	struct op_perf_decoded decoded;
	struct op_record *record = &decoded.record;
	const enum op_perf_outcome outcome =
		op_perf_decode(&cpu->tracking.layout, header, body, &sampler->scratch, &decoded);
	if (outcome == OP_PERF_IGNORED)
		return NULL;
	if (outcome == OP_PERF_MALFORMED)
		return queue_item(sampler, cpu, OP_NONE, OP_LEDGER_LOST_TRACKING, 1);

	cpu->last_record_ns = record->time_ns;
	if (header->type == OP_PERF_RECORD_LOST)
		return take_loss(sampler, cpu, record);
	if (record->kind == OP_RECORD_LEDGER) {
		struct op_cpu_event *cpu_event = event_with_id(cpu, decoded.id);
		record->ledger.event = cpu_event ? cpu_event->event : OP_NONE;
		if (cpu_event && header->type == OP_PERF_RECORD_THROTTLE)
			return take_throttle(sampler, cpu_event, record);
	} else if (sampler->request.pid && record->kind != OP_RECORD_CGROUP &&
		   record->kind != OP_RECORD_KERNEL_SYMBOL) {
		if (cpu->tracking.picks &&
		    !op_descendants_hold(&sampler->descendants, record->pid, record->time_ns))
			return sampler->tracks_others ? op_order_push(sampler->order, record)
						      : NULL;
		if (record->kind == OP_RECORD_EXIT)
			op_descendants_note_exit(&sampler->descendants, record);
		sampler->awaiting_exec = false;
		OP_TRY(op_thread_set_observe(&sampler->thread_set, record));
	}
	return op_order_push(sampler->order, record);
}

/* Takes an eighth of the ring at most, so that the kernel has it back while the rest is counted. */
static struct op_error *take_records(struct op_sampler *sampler, struct op_cpu *cpu,
				     uint32_t *position)
{
	while (*position != cpu->pass_head && *position - cpu->ring.tail <= cpu->ring.size / 8) {
		struct op_perf_header header;
		struct op_cursor body;
		if (!op_ring_read(&cpu->ring, position, cpu->pass_head, &sampler->spill, &header,
				  &body))
			return op_queue_gap(sampler, OP_NONE, true);
		if (header.type == OP_PERF_RECORD_SAMPLE)
			OP_TRY(take_sample(sampler, cpu, &header, &body));
		else
			OP_TRY(take_other(sampler, cpu, &header, &body));
	}
	return NULL;
}

/* Where the kernel can be asked about losses, a false alarm is cheap. Elsewhere it becomes a gap
 * in the ledger, so the test is stricter. */
static bool may_have_overflowed(const struct op_sampler *sampler, uint32_t room)
{
	return room <= op_sample_bytes(sampler) +
			       (sampler->features.lost_counts ? LONGEST_TRACKING_BYTES : 0);
}

static struct op_error *drain_cpu(struct op_sampler *sampler, struct op_cpu *cpu)
{
	uint32_t position = cpu->ring.tail;
	if (position == cpu->pass_head)
		return NULL;
	cpu->active = true;
	cpu->maybe_lost = false;
	for (size_t i = 0; i < sampler->evsels.count; i++)
		cpu->events[i].picked = cpu->events[i].passed_over = 0;
	while (position != cpu->pass_head) {
		struct op_error *err = take_records(sampler, cpu, &position);
		if (may_have_overflowed(sampler, op_ring_release_to(&cpu->ring, position)))
			cpu->maybe_lost = true;
		OP_TRY(err);
	}

	for (size_t i = 0; i < sampler->evsels.count; i++) {
		struct op_cpu_event *cpu_event = &cpu->events[i];
		OP_TRY(queue_item(sampler, cpu, cpu_event->event, OP_LEDGER_FILTERED_MODE,
				  cpu_event->filtered));
		cpu_event->filtered = 0;
	}
	return cpu->maybe_lost ? op_cpu_queue_losses(sampler, cpu) : NULL;
}

static bool follows_forks(const struct op_sampler *sampler)
{
	return sampler->request.pid || sampler->cgroup.is_listed;
}

/* The time of the last sample of this pass, or 0. What a full ring has lost came after that, so the
 * earlier samples, which may be megabytes of stacks, need not be queued. */
static uint64_t last_sample_ns(struct op_sampler *sampler, const struct op_cpu *cpu)
{
	struct op_perf_header header;
	struct op_cursor body;
	struct op_perf_decoded decoded;
	uint32_t last = cpu->pass_head;
	for (uint32_t at = cpu->ring.tail;
	     at != cpu->pass_head && op_ring_peek(&cpu->ring, at, cpu->pass_head, &header);
	     at += header.size)
		if (header.type == OP_PERF_RECORD_SAMPLE)
			last = at;
	const bool found =
		sampler->evsels.count == 1 && last != cpu->pass_head &&
		op_ring_read(&cpu->ring, &last, cpu->pass_head, &sampler->spill, &header, &body) &&
		op_perf_decode(&cpu->events->layout, &header, &body, &sampler->scratch, &decoded) ==
			OP_PERF_DECODED;
	return found ? decoded.record.time_ns : 0;
}

/* Whatever caused a sample of this pass is in some ring by now, though perhaps beyond where the
 * pass stops. The queue's shortcut must know of it first, and so must the set of descendants, which
 * says whose samples to keep from a whole CPU's. */
static struct op_error *look_ahead(struct op_sampler *sampler, const struct op_cpu *cpu)
{
	const struct op_ring *ring = &cpu->ring;
	const struct op_perf_layout *layout = &cpu->tracking.layout;
	const uint32_t head = op_ring_head(ring);
	const uint32_t used = OP_MIN(head - ring->tail, ring->size);
	if (ring->size - used <= op_sample_bytes(sampler) + LONGEST_TRACKING_BYTES) {
		op_order_expect_anything(sampler->order, last_sample_ns(sampler, cpu));
		sampler->forks_missed = sampler->request.pid;
	}
	for (uint32_t position = ring->tail; position != head;) {
		struct op_perf_header header;
		if (op_ring_peek(ring, position, head, &header) &&
		    header.type == OP_PERF_RECORD_SAMPLE) {
			position += header.size;
			continue;
		}
		struct op_cursor body;
		struct op_perf_decoded decoded;
		const enum op_perf_outcome outcome =
			op_ring_read(ring, &position, head, &sampler->spill, &header, &body)
				? op_perf_decode(layout, &header, &body, &sampler->scratch,
						 &decoded)
				: OP_PERF_MALFORMED;
		if (outcome != OP_PERF_IGNORED)
			op_order_expect(sampler->order,
					outcome == OP_PERF_DECODED ? &decoded.record : NULL);
		if (outcome != OP_PERF_DECODED || !follows_forks(sampler))
			continue;
		sampler->forks_missed |= header.type == OP_PERF_RECORD_LOST;
		OP_TRY(op_descendants_queue(&sampler->descendants, &decoded.record));
	}
	return NULL;
}

static struct op_error *update_descendants(struct op_sampler *sampler)
{
	if (sampler->cgroup.is_listed)
		OP_TRY(op_cgroup_target_list(sampler));
	OP_TRY(op_descendants_apply(&sampler->descendants));
	if (!sampler->request.pid || !sampler->forks_missed || !sampler->may_scan)
		return NULL;
	sampler->forks_missed = sampler->may_scan = false;
	return op_descendants_scan(&sampler->descendants, sampler->kernel->root);
}

struct op_error *op_sampler_drain(struct op_sampler *sampler, struct op_order *order)
{
	sampler->order = order;
	OP_EACH_CPU(cpu, sampler)
		cpu->pass_head = op_ring_head(&cpu->ring);
	if (follows_forks(sampler) || sampler->order->shortcut.consume)
		OP_EACH_CPU(cpu, sampler)
			OP_TRY(look_ahead(sampler, cpu));
	if (follows_forks(sampler))
		OP_TRY(update_descendants(sampler));
	OP_EACH_CPU(cpu, sampler)
		OP_TRY(drain_cpu(sampler, cpu));
	return NULL;
}
