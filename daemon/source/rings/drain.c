/* From the rings to the queue. Only a full ring costs a system call. */
#include "daemon/source/rings/state.h"

/* A mapping of the longest path, and the LOST record that may have to go before it. */
enum {
	LONGEST_TRACKING_BYTES = 4096 + 256
};

static struct op_error *queue_ledger(struct op_order *order, uint64_t time_ns,
				     struct op_ledger_record ledger)
{
	if (!ledger.value)
		return NULL;
	return op_order_push(order, &(struct op_record){ .kind = OP_RECORD_LEDGER,
							 .time_ns = time_ns,
							 .ledger = ledger });
}

struct op_error *op_queue_gap(struct op_order *order, uint32_t event, bool tracking_broken)
{
	return queue_ledger(order, order->latest_ns,
			    (struct op_ledger_record){ event, OP_LEDGER_GAPS, 1, tracking_broken });
}

static struct op_error *queue_item(struct op_order *order, const struct op_station *station,
				   uint32_t event, enum op_ledger_item item, uint64_t value)
{
	return queue_ledger(
		order, station->last_record_ns ? station->last_record_ns : order->latest_ns,
		(struct op_ledger_record){ event, item, value, item == OP_LEDGER_LOST_TRACKING });
}

static inline bool is_wanted(const struct op_sampler *sampler, struct op_lane *lane,
			     const struct op_record *record)
{
	if (!lane->picks)
		return true;
	const bool wanted =
		op_descendants_hold(&sampler->descendants, record->pid, record->time_ns);
	++*(wanted ? &lane->picked : &lane->passed_over);
	return wanted;
}

/* The kernel does not say whose samples it dropped. Where other processes had samples too, the
 * target's are taken to be the same share as in the ring, and the rest is a gap. */
static struct op_error *queue_lost_samples(struct op_order *order, const struct op_station *station,
					   struct op_lane *lane, uint64_t lost)
{
	if (lost && lane->passed_over) {
		lost = lost * lane->picked / ((uint64_t)lane->picked + lane->passed_over);
		OP_TRY(queue_item(order, station, lane->event, OP_LEDGER_GAPS, 1));
	}
	lane->lost += lost;
	return queue_item(order, station, lane->event, OP_LEDGER_LOST_RING, lost);
}

/* Timer-led counters. */

static uint64_t meter_increase(struct op_meter *meter, uint64_t total)
{
	/* The SH-4A driver lets a 32-bit counter's wrap through as a step back. */
	const uint64_t increase =
		total >= meter->total ? total - meter->total : (uint32_t)(total - meter->total);
	const bool known = meter->state != OP_METER_UNSET;
	meter->total = total;
	meter->state = OP_METER_RUNNING;
	return known ? increase : 0;
}

/* Sets the sample's weight, which may be 0, and its period. */
static void meter_charge(struct op_meter *meter, uint64_t increase, struct op_sample_record *sample)
{
	if (!meter->count) {
		sample->weight = increase > 0;
		sample->period = increase;
		return;
	}
	meter->carry += increase;
	sample->weight = (uint32_t)OP_MIN(meter->carry / meter->count, UINT32_MAX);
	sample->period = sample->weight * meter->count;
	meter->carry -= sample->period;
}

static void meter_mark_loss(struct op_meter *meter)
{
	if (meter->state == OP_METER_RUNNING)
		meter->state = OP_METER_AFTER_LOSS;
}

/* What was counted while the ring was full is the size of the loss, and has no address. */
static struct op_error *queue_metered_loss(struct op_order *order, const struct op_station *station,
					   struct op_lane *lane, uint64_t total)
{
	struct op_sample_record lost;
	meter_charge(&lane->meter, meter_increase(&lane->meter, total), &lost);
	return queue_lost_samples(order, station, lane, lost.weight);
}

static struct op_error *weigh_sample(const struct op_sampler *sampler, struct op_order *order,
				     const struct op_station *station, struct op_lane *lane,
				     struct op_perf_decoded *decoded)
{
	struct op_record *record = &decoded->record;
	record->sample.weight = 0;
	struct op_perf_reading counter;
	if (!op_perf_decode_reading(lane->layout.read_format, decoded->counters, 1, &counter))
		return queue_item(order, station, lane->event, OP_LEDGER_LOST_MALFORMED, 1);
	if (lane->meter.state == OP_METER_AFTER_LOSS)
		return queue_metered_loss(order, station, lane, counter.value);

	const uint64_t increase = meter_increase(&lane->meter, counter.value);
	if (is_wanted(sampler, lane, record))
		meter_charge(&lane->meter, increase, &record->sample);
	return NULL;
}

/* Losses. */

static struct op_error *settle_lane(struct op_sampler *sampler, struct op_station *station,
				    struct op_lane *lane, struct op_order *order)
{
	uint64_t lost = 0;
	struct op_perf_reading reading = { 0 };
	OP_VEC_EACH(channel, &lane->channels) {
		if (op_channel_read(sampler, lane, channel, &reading)) {
			lost += reading.lost - channel->lost;
			channel->lost = reading.lost;
		}
	}
	if (!lost)
		return NULL;
	lane->pulse.heard = true;
	if (lane == &station->tracking)
		return queue_item(order, station, OP_NONE, OP_LEDGER_LOST_TRACKING, lost);
	if (!lane->timer_led)
		return queue_lost_samples(order, station, lane, lost * lane->weight);

	/* While it runs, the ring may still hold totals older than this one. */
	return sampler->running ? NULL : queue_metered_loss(order, station, lane, reading.value);
}

struct op_error *op_station_settle_losses(struct op_sampler *sampler, struct op_station *station,
					  struct op_order *order)
{
	/* Once paused, no record will come to bring a LOST with it. */
	const bool untold = station->maybe_lost && !sampler->running;
	station->maybe_lost &= sampler->running;
	if (!sampler->features.lost_counts)
		return untold ? op_queue_gap(order, OP_NONE, true) : NULL;

	OP_TRY(settle_lane(sampler, station, &station->tracking, order));
	for (size_t i = 0; i < sampler->streams.count; i++)
		if (!station->lanes[i].timer_led || !sampler->running)
			OP_TRY(settle_lane(sampler, station, &station->lanes[i], order));
	return NULL;
}

/* LOST counts every kind of record together. Where the kernel can split it, we ask. */
static struct op_error *take_loss(struct op_sampler *sampler, struct op_station *station,
				  struct op_record *record, struct op_order *order)
{
	bool all_metered = true;
	for (size_t i = 0; i < sampler->streams.count; i++) {
		meter_mark_loss(&station->lanes[i].meter);
		station->lanes[i].pulse.heard = true;
		all_metered &= station->lanes[i].timer_led;
	}
	if (sampler->features.lost_counts) {
		station->maybe_lost = true;
		return NULL;
	}
	if (all_metered)
		return op_queue_gap(order, OP_NONE, true);
	struct op_lane *lane = station->lanes;
	if (sampler->streams.count > 1 || !lane->channels.count) {
		record->ledger.event = OP_NONE;
		return op_order_push(order, record);
	}
	const uint64_t lost = record->ledger.value * lane->weight;
	if (lane->passed_over) {
		OP_TRY(op_queue_gap(order, OP_NONE, true));
		return queue_lost_samples(order, station, lane, lost);
	}
	lane->lost += lost;
	record->ledger.event = lane->event;
	record->ledger.value = lost;
	return op_order_push(order, record);
}

/* Records. */

static struct op_lane *lane_with_id(const struct op_station *station, uint64_t id)
{
	const struct op_route *route = op_table_find(&station->routes, &id);
	return route ? route->lane : NULL;
}

/* For a kernel that cannot be told the depth. */
static void cut_chain(struct op_sample_record *sample, uint32_t depth)
{
	uint32_t length = 0;
	for (; length < sample->chain_length && depth; length++)
		depth -= sample->chain[length] < OP_CHAIN_FIRST_MARKER;
	sample->chain_length = length;
}

static inline struct op_error *pass_on(const struct op_sampler *sampler,
				       const struct op_station *station, struct op_lane *lane,
				       struct op_record *record, struct op_order *order)
{
	if (!lane->timer_led) {
		if (!is_wanted(sampler, lane, record))
			return NULL;
		record->sample.weight = lane->weight;
		lane->taken.samples += lane->weight;
		lane->taken.period += record->sample.period;
	}
	if (!lane->keep[record->sample.mode]) {
		lane->filtered += record->sample.weight;
		return NULL;
	}
	if (record->sample.chain_length && !sampler->features.stack_limit)
		cut_chain(&record->sample, sampler->stack_depth);
	record->sample.event = lane->event;
	record->sample.cpu = station->cpu;
	return op_order_push(order, record);
}

/* Out of line, so that a usual sample stays in registers. */
static __attribute__((noinline)) struct op_error *
take_any_sample(struct op_sampler *sampler, struct op_station *station, struct op_lane *lane,
		struct op_perf_header header, struct op_cursor body, struct op_order *order)
{
	struct op_perf_decoded decoded;
	if (!lane || op_perf_decode(&lane->layout, &header, &body, &sampler->scratch, &decoded) !=
			     OP_PERF_DECODED)
		return queue_item(order, station, lane ? lane->event : OP_NONE,
				  OP_LEDGER_LOST_MALFORMED, 1);

	struct op_sample_record *sample = &decoded.record.sample;
	station->last_record_ns = decoded.record.time_ns;
	lane->pulse.heard = true;
	if (lane->timer_led) {
		OP_TRY(weigh_sample(sampler, order, station, lane, &decoded));
		if (!sample->weight)
			return NULL;
	}
	struct op_user_stack user;
	if (sampler->registers && op_user_stack_take(sampler->registers, &decoded, &user))
		sample->user = &user;
	return pass_on(sampler, station, lane, &decoded.record, order);
}

static struct op_error *take_sample(struct op_sampler *sampler, struct op_station *station,
				    const struct op_perf_header *header,
				    const struct op_cursor *body, struct op_order *order)
{
	struct op_lane *lane = station->lanes;
	if (sampler->streams.count > 1)
		lane = lane_with_id(station,
				    op_perf_record_id(&station->tracking.layout, header, *body));
	struct op_record record; /* a usual one has no counters to weigh, and no user stack */
	if (!lane ||
	    !op_perf_decode_usual(&lane->layout, header->misc, body->at, body->left, &record))
		return take_any_sample(sampler, station, lane, *header, *body, order);
	station->last_record_ns = record.time_ns;
	lane->pulse.heard = true;
	return pass_on(sampler, station, lane, &record, order);
}

static struct op_error *take_throttle(struct op_sampler *sampler, struct op_lane *lane,
				      const struct op_record *record, struct op_order *order)
{
	lane->meter.state = OP_METER_UNSET; /* the counter runs on while its timer is throttled */
	/* The limit is for each tick, and an idle CPU has none, so a timer runs into it there. A
	 * counter that does is counting real work: interrupts and softirqs also run as pid 0. */
	if (record->pid || (lane->hardware && !lane->timer_led)) {
		lane->throttles++;
		return op_order_push(order, record);
	}
	if (sampler->request->pid)
		return NULL;
	return op_sampler_note(sampler, "The kernel stopped sampling a CPU that stayed idle, so "
					"idle time is under-counted.");
}

static struct op_error *take_other(struct op_sampler *sampler, struct op_station *station,
				   const struct op_perf_header *header,
				   const struct op_cursor *body, struct op_order *order)
{
	struct op_perf_decoded decoded;
	struct op_record *record = &decoded.record;
	const enum op_perf_outcome outcome = op_perf_decode(&station->tracking.layout, header, body,
							    &sampler->scratch, &decoded);
	if (outcome == OP_PERF_IGNORED)
		return NULL;
	if (outcome == OP_PERF_MALFORMED)
		return queue_item(order, station, OP_NONE, OP_LEDGER_LOST_TRACKING, 1);

	station->last_record_ns = record->time_ns;
	if (header->type == OP_PERF_RECORD_LOST)
		return take_loss(sampler, station, record, order);
	if (record->kind == OP_RECORD_LEDGER) {
		struct op_lane *lane = lane_with_id(station, decoded.id);
		record->ledger.event = lane ? lane->event : OP_NONE;
		if (lane && header->type == OP_PERF_RECORD_THROTTLE)
			return take_throttle(sampler, lane, record, order);
	} else if (sampler->request->pid) {
		if (station->tracking.picks &&
		    !op_descendants_hold(&sampler->descendants, record->pid, record->time_ns))
			return NULL;
		if (record->kind == OP_RECORD_EXIT)
			op_descendants_note_exit(&sampler->descendants, record);
		sampler->awaiting_exec = false;
		OP_TRY(op_thread_set_observe(&sampler->thread_set, record));
	}
	return op_order_push(order, record);
}

/* Takes an eighth of the ring at most, so that the kernel has it back while the rest is counted. */
static struct op_error *take_records(struct op_sampler *sampler, struct op_station *station,
				     uint32_t *position, struct op_order *order)
{
	while (*position != station->pass_head &&
	       *position - station->ring.tail <= station->ring.size / 8) {
		struct op_perf_header header;
		struct op_cursor body;
		if (!op_ring_read(&station->ring, position, station->pass_head, &sampler->spill,
				  &header, &body))
			return op_queue_gap(order, OP_NONE, true);
		if (header.type == OP_PERF_RECORD_SAMPLE)
			OP_TRY(take_sample(sampler, station, &header, &body, order));
		else
			OP_TRY(take_other(sampler, station, &header, &body, order));
	}
	return NULL;
}

/* Asking about losses is cheap, but a guess should be a likely one. */
static bool may_have_overflowed(const struct op_sampler *sampler, uint32_t room)
{
	return room <= op_sample_bytes(sampler) +
			       (sampler->features.lost_counts ? LONGEST_TRACKING_BYTES : 0);
}

static struct op_error *drain_station(struct op_sampler *sampler, struct op_station *station,
				      struct op_order *order)
{
	uint32_t position = station->ring.tail;
	if (position == station->pass_head)
		return NULL;
	station->heard = true;
	station->maybe_lost = false;
	for (size_t i = 0; i < sampler->streams.count; i++)
		station->lanes[i].picked = station->lanes[i].passed_over = 0;
	while (position != station->pass_head) {
		struct op_error *err = take_records(sampler, station, &position, order);
		if (may_have_overflowed(sampler, op_ring_release_to(&station->ring, position)))
			station->maybe_lost = true;
		OP_TRY(err);
	}

	for (size_t i = 0; i < sampler->streams.count; i++) {
		struct op_lane *lane = &station->lanes[i];
		OP_TRY(queue_item(order, station, lane->event, OP_LEDGER_FILTERED_MODE,
				  lane->filtered));
		lane->filtered = 0;
	}
	return station->maybe_lost ? op_station_settle_losses(sampler, station, order) : NULL;
}

/* Whatever caused a sample of this pass is in some ring by now, though perhaps beyond where the
 * pass stops. The queue's shortcut must hear of it first, and so must the set of
 * descendants, if a lane that sees the whole CPU is to know whose samples to keep. */
static struct op_error *look_ahead(struct op_sampler *sampler, const struct op_ring *ring,
				   const struct op_perf_layout *layout, struct op_order *order)
{
	const uint32_t head = op_ring_head(ring);
	const uint32_t used = OP_MIN(head - ring->tail, ring->size);
	if (ring->size - used <= op_sample_bytes(sampler) + LONGEST_TRACKING_BYTES) {
		op_order_expect(order, NULL);
		sampler->forks_missed = sampler->request->pid;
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
			op_order_expect(order, outcome == OP_PERF_DECODED ? &decoded.record : NULL);
		if (outcome != OP_PERF_DECODED || !sampler->request->pid)
			continue;
		sampler->forks_missed |= header.type == OP_PERF_RECORD_LOST;
		OP_TRY(op_descendants_queue(&sampler->descendants, &decoded.record));
	}
	return NULL;
}

static struct op_error *update_descendants(struct op_sampler *sampler)
{
	OP_TRY(op_descendants_apply(&sampler->descendants));
	if (!sampler->forks_missed || !sampler->may_scan)
		return NULL;
	sampler->forks_missed = sampler->may_scan = false;
	return op_descendants_scan(&sampler->descendants, sampler->kernel->root);
}

struct op_error *op_sampler_drain(struct op_sampler *sampler, struct op_order *order)
{
	OP_EACH_STATION(station, sampler)
		station->pass_head = op_ring_head(&station->ring);
	if (sampler->request->pid || order->shortcut.consume)
		OP_EACH_STATION(station, sampler)
			OP_TRY(look_ahead(sampler, &station->ring, &station->tracking.layout,
					  order));
	if (sampler->request->pid)
		OP_TRY(update_descendants(sampler));
	OP_EACH_STATION(station, sampler)
		OP_TRY(drain_station(sampler, station, order));
	return NULL;
}
