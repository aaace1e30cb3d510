/* The log is thinned in one pass. A context's samples in a step are taken in runs of so many, and
 * one sample of each run, drawn by weight, stands for the run's exact total. The draw is a
 * reservoir of one, which knows in advance at what total weight it is next replaced: so most
 * samples cost only an addition and a comparison. */
#include "libop/model/log_timeline.h"

#include "libop/base/random.h"
#include "libop/model/thin.h"

#define DEFAULT_TIMER_HZ 1000

/* Where an event's rate is not known, a run is this part of the step's samples so far. */
#define GROWING_RUN_DIVISOR 32

#define MOST_ATTEMPTS 5

/* The run at hand of one context. */
struct run {
	uint64_t step_tick;    /* the first of its step, plus one */
	uint64_t replace_past; /* the weight */
	uint32_t entry;
	uint32_t room; /* for more samples */
	uint32_t seen; /* in earlier runs of the step, and this one when it is full */
	bool by_period;
};

/* The step that the last sample was in. */
struct step {
	uint64_t first_tick, ticks;
	uint32_t interval; /* OP_NONE between intervals */
	uint32_t number;
	bool keeps_all;
};

struct builder {
	struct op_session *flush;
	struct op_log_request request;
	size_t first_interval, first_entry; /* in the flush */
	uint64_t first_tick, last_tick;     /* of the span */
	uint32_t coarseness;                /* runs are so many times as long as usual */
	uint64_t random;

	/* Two for each context. The rings are read in turn, so two steps take turns too. */
	struct run *runs;

	/* The last entry of the idle task, by step. Idle CPUs are mostly at one address. */
	uint32_t idle_entries[256];
};

static void builder_release(struct builder *builder)
{
	free(builder->runs);
}

static uint64_t first_tick_of(const struct op_interval *interval)
{
	return interval->start_ns / OP_LOG_TICK_NS;
}

static uint64_t end_tick_of(const struct op_interval *interval)
{
	return (interval->end_ns - 1) / OP_LOG_TICK_NS + 1;
}

static __attribute__((noinline)) struct step find_step(const struct builder *builder, uint64_t tick)
{
	const struct op_interval *const intervals =
		builder->flush->timeline.intervals.items + builder->first_interval;
	const size_t count = builder->request.count;
	tick = OP_MIN(OP_MAX(tick, builder->first_tick), builder->last_tick);
	const size_t at = OP_COUNT_LEADING(i, count, end_tick_of(&intervals[i]) <= tick);
	if (at == count || tick < first_tick_of(&intervals[at])) {
		const uint64_t end =
			at < count ? first_tick_of(&intervals[at]) : builder->last_tick + 1;
		const uint64_t first = at ? end_tick_of(&intervals[at - 1]) : builder->first_tick;
		return (struct step){ first, end - first, .interval = OP_NONE };
	}
	const struct op_interval *interval = &intervals[at];
	const uint64_t ticks = interval->step_ns / OP_LOG_TICK_NS;
	const uint64_t first = OP_MAX(tick - tick % ticks, first_tick_of(interval));
	const uint64_t end = OP_MIN(tick - tick % ticks + ticks, end_tick_of(interval));
	return (struct step){ first, end - first, (uint32_t)(builder->first_interval + at),
			      (uint32_t)(tick / ticks - first_tick_of(interval) / ticks),
			      interval->thinning == OP_THINNING_NONE };
}

/* The samples that the event has in a second of one busy CPU; 0 if that is not known. */
static uint64_t busy_rate(const struct op_session *flush, const struct op_event *event)
{
	if (event->frequency_hz)
		return event->frequency_hz;
	if (event->sampling == OP_SAMPLING_TIMER)
		return event->count ? OP_SECOND_NS / event->count : DEFAULT_TIMER_HZ;
	if (event->sampling != OP_SAMPLING_OVERFLOW || !event->count)
		return 0;
	if (event->unit == OP_UNIT_CYCLES)
		return flush->recordings.items[0].cpu_khz * UINT64_C(1000) / event->count;
	return event->unit == OP_UNIT_NANOSECONDS ? OP_SECOND_NS / event->count : 0;
}

static __attribute__((noinline)) struct op_error *
begin_run(struct builder *builder, const struct step *step, uint32_t context_id, struct run *run)
{
	const struct op_session *flush = builder->flush;
	const struct op_context *context = &flush->contexts.items[context_id].key;
	const struct op_event *event = &flush->events.items[context->event];
	const uint32_t seen = run->step_tick == step->first_tick + 1 ? run->seen : 0;
	const uint64_t rate = busy_rate(flush, event);
	const uint64_t usual =
		step->ticks * OP_LOG_TICK_NS < OP_USUAL_STEP_NS && builder->coarseness > 1 ? 1
		: rate ? rate / OP_SAMPLES_A_CPU_SECOND
		       : seen / GROWING_RUN_DIVISOR;
	const uint32_t room = (uint32_t)OP_MIN(OP_MAX(usual, 1) * builder->coarseness, UINT16_MAX);
	const bool only_total = !seen && !builder->request.keeps_idle &&
				op_labels_are_idle(&flush->labels, context->labels);
	*run = (struct run){ .step_tick = step->first_tick + 1,
			     .replace_past = only_total ? UINT64_MAX : 0,
			     .entry = (uint32_t)flush->timeline.entries.count,
			     .room = only_total ? UINT32_MAX : room,
			     .seen = seen + room,
			     .by_period = op_event_weight(event) == OP_WEIGHT_PERIOD };
	return op_vec_push(&builder->flush->timeline.entries,
			   (struct op_timed){ .interval = step->interval,
					      .step = step->number,
					      .context = context_id,
					      .leaf = OP_NONE,
					      .thread = { OP_NONE, OP_NONE },
					      .kept = !only_total });
}

/* A sample that has been drawn at the weight W lasts until W' with the chance W / W'. */
static uint64_t next_replacement(struct builder *builder, uint64_t weight)
{
	const double past = (double)weight / (1 - op_random_fraction(&builder->random));
	return past < 0x1p63 ? (uint64_t)past + !!weight : UINT64_MAX;
}

static struct op_error *keep_sample(struct builder *builder, const struct step *step,
				    uint32_t context, uint32_t row, struct op_thread_id thread,
				    struct op_tally tally)
{
	struct op_timeline *timeline = &builder->flush->timeline;
	const uint32_t kept = (uint32_t)OP_MIN(tally.samples, INT32_MAX);
	if (!thread.pid && !thread.tid) {
		uint32_t *at =
			&builder->idle_entries[step->number % OP_COUNT_OF(builder->idle_entries)];
		struct op_timed *last =
			*at < timeline->entries.count ? &timeline->entries.items[*at] : NULL;
		if (last && last->interval == step->interval && last->step == step->number &&
		    last->leaf == row && !last->thread.tid && last->kept < INT32_MAX) {
			op_tally_add(&last->tally, tally);
			last->kept += kept;
			return NULL;
		}
		*at = (uint32_t)timeline->entries.count;
	}
	return op_vec_push(&timeline->entries, (struct op_timed){ .interval = step->interval,
								  .step = step->number,
								  .context = context,
								  .leaf = row,
								  .thread = thread,
								  .kept = kept,
								  .tally = tally });
}

/* Until resolve_rows(), the leaf of an entry is a row of the log. */
static struct op_error *read_block(struct builder *builder, const struct op_log_block *block)
{
	struct op_timeline *timeline = &builder->flush->timeline;
	const struct op_count_key *const counts = builder->flush->log->counts.items;
	const struct op_stack_key *const stacks = builder->flush->log->stacks.items;
	struct op_thread_id threads[OP_LOG_THREADS];
	struct op_log_reader sample = op_log_reader_of(block, threads);
	struct step step = { 0 };
	struct run *runs = builder->runs;
	while (op_log_read(&sample)) {
		if (sample.tick - step.first_tick >= step.ticks) {
			step = find_step(builder, sample.tick);
			runs = builder->runs + step.number % 2;
		}
		if (step.interval == OP_NONE)
			continue;
		const uint32_t row = op_log_row(&sample);
		const uint32_t context =
			row & 1 ? stacks[row >> 1].context : counts[row >> 1].context;
		if (step.keeps_all) {
			OP_TRY(keep_sample(builder, &step, context, row, op_log_thread(&sample),
					   sample.tally));
			continue;
		}
		struct run *run = &runs[2 * (size_t)context];
		if (run->step_tick != step.first_tick + 1 || !run->room)
			OP_TRY(begin_run(builder, &step, context, run));
		struct op_timed *entry = &timeline->entries.items[run->entry];
		run->room--;
		op_tally_add(&entry->tally, sample.tally);
		const uint64_t weight = run->by_period ? entry->tally.period : entry->tally.samples;
		if (weight >= run->replace_past) {
			entry->leaf = row;
			entry->thread = op_log_thread(&sample);
			run->replace_past = next_replacement(builder, weight);
		}
	}
	return NULL;
}

static struct op_error *resolve_rows(const struct builder *builder)
{
	struct op_session *flush = builder->flush;
	for (size_t i = builder->first_entry; i < flush->timeline.entries.count; i++) {
		struct op_timed *entry = &flush->timeline.entries.items[i];
		if (entry->leaf == OP_NONE)
			continue;
		if (entry->leaf & 1) {
			const struct op_stack_key *stack =
				&flush->log->stacks.items[entry->leaf >> 1];
			entry->leaf = stack->leaf;
			entry->has_stack = true;
			entry->stack_end = (uint16_t)stack->end;
		} else {
			const struct op_count_key *count =
				&flush->log->counts.items[entry->leaf >> 1];
			const struct op_frame_key frame = { count->offset, count->image, OP_NONE };
			OP_TRY(op_session_add_frame(flush, &frame, &entry->leaf));
		}
	}
	return NULL;
}

static bool has_too_many(const struct builder *builder)
{
	return builder->flush->timeline.entries.count - builder->first_entry >
	       builder->request.most_entries;
}

/* Steps stay divisors or multiples of a second, so that an interval can replace another. */
static void coarsen(struct builder *builder, struct op_interval *intervals)
{
	bool any_fine = false;
	for (size_t i = 0; i < builder->request.count; i++)
		any_fine |= intervals[i].step_ns < OP_USUAL_STEP_NS;
	for (size_t i = 0; i < builder->request.count; i++) {
		if (!any_fine || intervals[i].step_ns < OP_USUAL_STEP_NS)
			intervals[i].step_ns *= 10;
		intervals[i].thinning = OP_THINNING_SOME;
	}
	builder->coarseness *= 4;
}

static struct op_error *build(struct builder *builder)
{
	struct op_session *flush = builder->flush;
	struct op_timeline *timeline = &flush->timeline;
	for (size_t i = 0; i < builder->request.count; i++) {
		struct op_interval interval = builder->request.intervals[i];
		while ((interval.end_ns - interval.start_ns) / interval.step_ns > INT32_MAX / 2)
			interval.step_ns *= 10;
		OP_TRY(op_vec_push(&timeline->intervals, interval));
	}
	const uint64_t first_tick = first_tick_of(builder->request.intervals);
	const uint64_t from_tick = first_tick > builder->first_tick ? first_tick : 0;
	for (int attempt = 1;; attempt++) {
		free(builder->runs);
		builder->runs = calloc(2 * flush->contexts.count + 2, sizeof *builder->runs);
		if (!builder->runs)
			return op_error_no_memory();
		timeline->entries.count = builder->first_entry;
		const bool is_last = attempt == MOST_ATTEMPTS;
		OP_VEC_EACH(block, &flush->log->blocks)
			if ((*block)->last_tick >= from_tick && (is_last || !has_too_many(builder)))
				OP_TRY(read_block(builder, *block));
		if (is_last || !has_too_many(builder))
			return resolve_rows(builder);
		coarsen(builder, timeline->intervals.items + builder->first_interval);
	}
}

struct op_error *op_log_add_intervals(struct op_session *flush,
				      const struct op_log_request *request)
{
	if (!flush->log || flush->log->incomplete || !request->count)
		return NULL;
	const struct op_span *span = &flush->spans.items[0];
	OP_LOCAL(builder) builder = { .flush = flush,
				      .request = *request,
				      .first_interval = flush->timeline.intervals.count,
				      .first_entry = flush->timeline.entries.count,
				      .first_tick = span->start_boot_ns / OP_LOG_TICK_NS,
				      .last_tick = (span->end_boot_ns - 1) / OP_LOG_TICK_NS,
				      .coarseness = 1,
				      .random = op_random_mix(span->start_boot_ns) };
	struct op_error *err = build(&builder);
	if (err) {
		flush->timeline.intervals.count = builder.first_interval;
		flush->timeline.entries.count = builder.first_entry;
	}
	return err;
}

struct op_error *op_log_to_timeline(struct op_session *flush, enum op_thinning thinning,
				    size_t most_entries)
{
	if (!flush->log)
		return NULL;
	const struct op_span *span = &flush->spans.items[0];
	const struct op_interval whole = {
		.thinning = thinning,
		.start_ns = span->start_boot_ns,
		.end_ns = span->end_boot_ns,
		.step_ns = thinning == OP_THINNING_NONE ? OP_FINE_STEP_NS : OP_USUAL_STEP_NS,
	};
	const struct op_log_request request = { &whole, whole.start_ns < whole.end_ns, most_entries,
						.keeps_idle = true };
	struct op_error *err = op_log_add_intervals(flush, &request);
	op_sample_log_free(OP_MOVE(flush->log));
	return err;
}
