#include "daemon/source/waits/source.h"

#include "daemon/source/waits/state.h"

/* Where switches have no stacks, a wait gets one only if it is still going on at a read. */
#define EAGER_READ_INTERVAL_NS (25 * OP_MILLISECOND_NS)

#define OTHER_RECORD_WEIGHT 10 /* what one costs the engine, in switches */

struct op_error *op_switches_note(struct op_switches *waits, const char *sentence)
{
	return op_strings_add_once(&waits->sampler->notes, sentence);
}

struct op_error *op_switches_add_to_ledger(const struct op_switches *waits,
					   enum op_ledger_item item, uint64_t value)
{
	const struct op_record record = { .kind = OP_RECORD_LEDGER,
					  .time_ns = waits->order->latest_ns,
					  .ledger = { waits->event, item, value } };
	return value ? op_order_push(waits->order, &record) : NULL;
}

/* Takes over the error. Whatever keeps switches from being recorded, /proc can still be read. */
static struct op_error *poll_from_now_on(struct op_switches *waits, struct op_error *why)
{
	OP_SCOPED(op_error) err = why;
	op_switches_close_events(waits);
	waits->best = waits->others = OP_DETAIL_POLLED;
	OP_AUTO_FREE char *note = op_text_format(
		"Waits were polled in /proc, so those under a fifth of a second are only totals: "
		"%s%s%s.",
		err->cause, err->remedy ? "; " : "", err->remedy ? err->remedy : "");
	return note ? op_switches_note(waits, note) : op_error_no_memory();
}

static struct op_error *open_events(struct op_switches *waits, bool afresh)
{
	struct op_error *err = NULL;
	if (afresh && waits->best != OP_DETAIL_POLLED)
		err = op_switches_map_rings(waits);
	if (!err)
		err = op_switches_open_events(waits, afresh);
	return err ? poll_from_now_on(waits, err) : NULL;
}

struct op_error *op_switches_apply_plan(struct op_switches *waits, bool afresh)
{
	const uint64_t now_ns = op_switches_now_ns(waits);
	OP_TRY(open_events(waits, afresh));
	return op_switches_follow_plan(waits, now_ns);
}

static void waits_free(void *self)
{
	struct op_switches *waits = self;
	if (!waits)
		return;
	op_switches_release_events(waits);
	op_memory_reader_release(&waits->memory);
	op_table_release(&waits->threads);
	op_table_release(&waits->helpers);
	free(waits);
}

static struct op_error *waits_open(struct op_live *live, void **self)
{
	if (!live->request->wait_threshold_ns)
		return NULL;
	struct op_sampler *sampler = live->sampler;
	const struct op_wait_abilities can =
		op_wait_abilities_probe(sampler->kernel, &sampler->features);
	OP_TRY(op_wait_abilities_explain(&can, &sampler->features, &sampler->notes));
	struct op_switches *waits = malloc(sizeof *waits);
	if (!waits)
		return op_error_no_memory();
	*waits = (struct op_switches){
		.live = live,
		.sampler = sampler,
		.kernel = sampler->kernel,
		.can = can,
		.best = can.switch_samples ? OP_DETAIL_STACKS : OP_DETAIL_TIMES,
		.own_pid = (uint32_t)getpid(),
	};
	if (!op_wait_abilities_trace(&can))
		waits->best = OP_DETAIL_POLLED;
	op_sampler_share_target(sampler);
	*self = waits;
	return NULL;
}

static struct op_error *waits_start(void *self)
{
	struct op_switches *waits = self;
	if (waits->running)
		return NULL;
	op_table_release(&waits->threads);
	op_table_release(&waits->helpers);
	waits->others = waits->best;
	waits->listed_count = waits->polled_count = waits->urgent_visits = 0;
	waits->without_chains = false;
	OP_TRY(open_events(waits, true));
	op_switches_start_budget(waits);
	waits->gap_ns = 0;
	waits->traced_ns = waits->flushed_ns = op_switches_now_ns(waits);
	waits->running = waits->must_list = waits->is_first_lap = true;
	return NULL;
}

static void waits_stop(void *self)
{
	struct op_switches *waits = self;
	/* Not at the last drain: what is found after the end would begin a wait that nothing ends.
	 */
	const bool was_running = waits->running;
	waits->running = false;
	if (was_running && waits->order)
		op_error_free(op_switches_poll(waits, true));
	waits->stopped_ns = op_switches_now_ns(waits);
	op_switches_close_events(waits);
}

/* This comes before the rings of samples are read. So by the time that a switch is read, the fork
 * of its process has been too, and it is known whether that is part of the target. */
static struct op_error *waits_events(void *self, struct op_engine *engine)
{
	struct op_switches *waits = self;
	op_switches_mark_rings(waits);
	if (waits->engine)
		return NULL;
	waits->engine = engine;
	return op_engine_add_waits(engine, waits->live->request->wait_threshold_ns, &waits->event);
}

static size_t waits_descriptors(const void *self, const struct pollfd **out)
{
	const struct op_switches *waits = self;
	*out = waits->poll_set.items;
	return waits->poll_set.count;
}

static uint64_t waits_deadline_ns(const void *self)
{
	const struct op_switches *waits = self;
	const bool eager = waits->best == OP_DETAIL_TIMES && waits->others == OP_DETAIL_TIMES &&
			   waits->was_active && op_switches_have_credit(waits);
	return eager ? waits->budget.charged_ns + EAGER_READ_INTERVAL_NS : UINT64_MAX;
}

/* Nothing is known of a CPU that has just come online, nor of forks and exits that were lost. */
static struct op_error *start_again(struct op_switches *waits)
{
	waits->must_reopen = false;
	waits->must_list = true;
	OP_TRY(op_switches_begin_gap(waits, op_switches_now_ns(waits)));
	OP_TRY(op_switches_apply_plan(waits, true));
	waits->traced_ns = op_switches_now_ns(waits);
	return op_switches_add_to_ledger(waits, OP_LEDGER_WAIT_GAPS, 1);
}

static struct op_error *first_pass(struct op_switches *waits, enum op_drain why)
{
	/* Time must pass for the engine even if nothing runs, as in a deadlock. */
	waits->read_ns = op_switches_now_ns(waits);
	waits->order->latest_ns = OP_MAX(waits->order->latest_ns, waits->read_ns);
	OP_TRY(op_switches_drain_rings(waits, true));
	waits->was_active = waits->budget.uncharged.waits > 0;
	if (waits->running) {
		op_switches_charge(waits, 0);
		OP_TRY(op_switches_review(waits));
		if (waits->must_reopen && waits->budget.credit_ns > 0)
			OP_TRY(start_again(waits));
		OP_TRY(op_switches_poll(waits, why != OP_DRAIN_READY));
	}
	if (why == OP_DRAIN_READY)
		return NULL;
	waits->flushed_ns = op_switches_now_ns(waits);
	OP_TRY(op_switches_report_budget(waits));
	return why == OP_DRAIN_LAST ? op_switches_begin_gap(waits, waits->stopped_ns) : NULL;
}

/* The second pass copies its stacks, since its records may stay in the queue until the next read.
 */
static struct op_error *waits_drain(void *self, struct op_order *order, enum op_drain why)
{
	struct op_switches *waits = self;
	waits->order = order;
	if (waits->passes++)
		return op_switches_drain_rings(waits, false);
	const uint64_t began_cpu_ns = op_switches_cpu_ns(waits);
	struct op_error *err = first_pass(waits, why);
	waits->drained_cpu_ns = op_switches_cpu_ns(waits);
	waits->first_pass_ns = waits->drained_cpu_ns - began_cpu_ns;
	waits->own_records = waits->other_records = 0;
	return err;
}

/* Forks, mappings and some samples are delivered among our records. No plan could save their cost,
 * so it is left out, by their number. */
static struct op_error *waits_delivered(void *self)
{
	struct op_switches *waits = self;
	const uint64_t delivered_cpu_ns = op_switches_cpu_ns(waits);
	struct op_error *err = op_engine_caught_up(waits->engine, waits->read_ns);
	op_switches_release_stacks(waits);
	const uint64_t delivery_ns =
		(delivered_cpu_ns - waits->drained_cpu_ns) * waits->own_records /
		(waits->own_records + OTHER_RECORD_WEIGHT * waits->other_records + 1);
	op_switches_charge(waits, waits->first_pass_ns + delivery_ns + op_switches_cpu_ns(waits) -
					  delivered_cpu_ns);
	waits->budget.all_records = waits->budget.helper_records = 0;
	waits->passes = 0;
	waits->queued = 0;
	waits->is_first_lap &= waits->urgent_visits > 0;
	return err;
}

static struct op_error *waits_observe(void *self, const struct op_record *record)
{
	struct op_switches *waits = self;
	++*(op_record_is_sched(record) ? &waits->own_records : &waits->other_records);
	if (record->kind == OP_RECORD_LEDGER) {
		waits->must_reopen |= record->ledger.tracking_broken;
		waits->budget.fell_behind |= record->ledger.item == OP_LEDGER_LOST_RING;
	}
	/* An exec by another thread than the first ends the first, and takes its number. */
	if ((record->kind != OP_RECORD_FORK && record->kind != OP_RECORD_EXIT &&
	     record->kind != OP_RECORD_EXEC) ||
	    !record->tid)
		return NULL;
	struct op_waiter *thread = op_switches_thread(waits, record->tid);
	if (!thread)
		return op_error_no_memory();
	thread->pid = record->pid;
	thread->has_exited = record->kind == OP_RECORD_EXIT;
	if (thread->has_exited) {
		op_switches_note_exit(waits, record);
		return op_switches_end_polling(waits, thread, record->time_ns);
	}
	if (record->kind == OP_RECORD_FORK)
		thread->born_ns = record->time_ns;
	if (record->kind == OP_RECORD_FORK && thread->is_polled) {
		thread->counts = (struct op_thread_counts){ 0 };
		thread->counted_ns = record->time_ns;
		thread->is_counted = true;
	}
	return NULL;
}

const struct op_live_type op_waits_source = {
	.source.events = waits_events,
	.source.descriptors = waits_descriptors,
	.source.deadline_ns = waits_deadline_ns,
	.source.drain = waits_drain,
	.source.observe = waits_observe,
	.source.free = waits_free,
	.open = waits_open,
	.start = waits_start,
	.stop = waits_stop,
	.delivered = waits_delivered,
};
