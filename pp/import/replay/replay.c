#include "pp/import/replay/replay.h"

#include "libop/base/clock.h"
#include "libop/model/log_timeline.h"
#include "libop/names/modes.h"
#include "pp/import/images/local.h"
#include "pp/import/images/wait_kinds.h"

/* Limits on the queue. A round is as large as perf's rings together, so where rounds are marked
 * the limit is a last resort. Where they are not, the rings were still read in turn, half a
 * megabyte at a time, so a short queue is enough. */
enum {
	MOST_ROUND_BYTES = 1 << 30,
	MOST_FIRST_ROUND_BYTES = 128 << 20,
	MOST_UNMARKED_BYTES = 8 << 20,
	MOST_COUNTED_BYTES = 6 << 20,
	MOST_UNBEGUN_BYTES = 256 << 20
};

/* A flush is due at the first of these. One round can overshoot it, and past the second the flush's
 * timeline is thinned. */
enum {
	USUAL_TIMED_SAMPLES = 1 << 17,
	MOST_TIMED_SAMPLES = 1 << 22
};

/* An ended process is kept until one to two times this many other threads have ended, since some
 * samples come late, and a recording need not tell of every thread. */
#define KEPT_EXITS 4096

#define STACK_DEPTH 1024
#define SPAN_NS (60 * OP_SECOND_NS)

void op_replay_release(struct op_replay *replay)
{
	op_sources_release(&replay->sources);
	op_imported_kernel_release(&replay->kernel); /* it holds the engine's handles */
	op_engine_free(replay->sources.engine);
	op_order_release(&replay->afterwards);
	op_generations_release(&replay->generations);
	op_table_release(&replay->identifier.files);
	op_imported_rules_release(&replay->rules);
	op_held_release(&replay->held);
	op_metadata_release(&replay->metadata);
	op_hasher_free(replay->origin);
}

struct op_error *op_replay_identify(void *self, struct op_mapped_file *code,
				    struct op_mapped_at where)
{
	struct op_replay *replay = self;
	return op_identifier_answer(&replay->identifier, &replay->metadata, code, where,
				    replay->now_ns);
}

static struct op_error *find_rules(void *self, struct op_mapped_file *code, uint64_t offset,
				   struct op_mapped_at where, const struct op_rule_page **page)
{
	(void)where;
	struct op_replay *replay = self;
	return op_imported_rules_look_up(&replay->rules, replay->options->search, code, offset,
					 page);
}

struct op_error *op_replay_begin(struct op_replay *replay)
{
	struct op_recording *recording = &replay->metadata.recording;
	memcpy(&recording->uuid, op_hasher_digest(replay->origin).bytes, sizeof recording->uuid);
	OP_VEC_EACH(event, &replay->metadata.events)
		if ((event->attr.sample_type &
		     (OP_PERF_SAMPLE_CALLCHAIN | OP_PERF_SAMPLE_STACK_USER)) ||
		    op_perf_event_is_off_cpu(event))
			recording->stack_depth = STACK_DEPTH;
	const struct op_engine_config config = {
		.host = { .self = replay, .identify = op_replay_identify, .rules = find_rules },
		.uuid = recording->uuid,
		.separate = recording->separate,
		.stack_depth = recording->stack_depth,
		.architecture = recording->architecture,
		.files_never_change = true,
		.logs_samples = true,
	};
	replay->wait_event = OP_NONE;
	replay->held = (struct op_held){ .to = &replay->sources,
					 .for_sleeps = replay->metadata.simpleperf.traces_off_cpu,
					 .sleep_event = OP_NONE };
	return op_engine_new(&config, &replay->sources.engine);
}

static struct op_error *flush(struct op_replay *replay)
{
	const struct op_metadata *metadata = &replay->metadata;
	const struct op_span span = { .first_sequence = replay->first_unflushed,
				      .last_sequence = replay->played - 1,
				      .start_boot_ns = replay->span_start_ns,
				      .end_boot_ns = replay->now_ns,
				      .wall_offset_ns = metadata->wall_offset_ns,
				      .wall_clock_set = metadata->has_wall_clock };
	replay->first_unflushed = replay->played;
	replay->span_start_ns = replay->now_ns;

	OP_LOCAL(op_session) counted = { 0 };
	OP_TRY(op_engine_cut(replay->sources.engine, &metadata->recording, &span, &counted));
	OP_TRY(op_imported_kernel_name(&replay->kernel, &counted));
	OP_TRY(op_modes_refine(&counted));
	OP_TRY(op_imported_waits_refine(replay->options->search, &counted));
	OP_TRY(op_local_name_jit(metadata, replay->now_ns, &replay->generations, &counted));
	OP_TRY(op_log_to_timeline(&counted, OP_THINNING_NONE, MOST_TIMED_SAMPLES));
	return replay->options->keep ? replay->options->keep(replay->options->argument, &counted)
				     : NULL;
}

static struct op_error *flush_if_due(struct op_replay *replay)
{
	const struct op_session *counted = op_engine_counts(replay->sources.engine);
	const bool due = replay->now_ns - replay->span_start_ns >= SPAN_NS ||
			 counted->log->samples > USUAL_TIMED_SAMPLES ||
			 op_session_bytes(counted) > MOST_COUNTED_BYTES;
	if (!due || (replay->played == replay->first_unflushed && !replay->has_waits))
		return NULL;
	replay->played += replay->played == replay->first_unflushed; /* there were only switches */
	OP_TRY(op_sources_drain(&replay->sources, OP_DRAIN_FLUSH));
	return flush(replay);
}

static void count_exit(struct op_replay *replay)
{
	if (++replay->exits < KEPT_EXITS)
		return;
	replay->exits = 0;
	OP_VEC_EACH(event, &replay->metadata.events)
		if (op_perf_event_is_off_cpu(event))
			return;
	replay->sweep_ns = replay->next_sweep_ns;
	replay->next_sweep_ns = replay->now_ns;
}

/* Any record but a sample that can go straight to the engine. */
static struct op_error *play_other(struct op_replay *replay, const struct op_record *record)
{
	if (record->kind == OP_RECORD_AUX) { /* one can stand for any number of samples */
		OP_TRY(op_sources_consume(&replay->sources, record));
		return flush_if_due(replay);
	}
	if (record->kind == OP_RECORD_LOST) {
		replay->metadata.events.items[record->lost.attr].lost.announced +=
			record->lost.count;
		return NULL;
	}
	if (record->kind == OP_RECORD_KERNEL_SYMBOL)
		return op_engine_consume(replay->sources.engine, record);
	if (record->kind == OP_RECORD_EXIT)
		count_exit(replay);
	return op_held_take(&replay->held, record);
}

static struct op_error *follow_waits(struct op_replay *replay)
{
	const uint64_t threshold_ns = replay->options->wait_threshold_ns;
	if (!replay->has_waits || replay->wait_event != OP_NONE)
		return NULL;
	return op_engine_add_waits(replay->sources.engine,
				   threshold_ns ? threshold_ns : OP_DEFAULT_WAIT_THRESHOLD_NS,
				   &replay->wait_event);
}

static void keep_time(struct op_replay *replay, const struct op_record *record)
{
	replay->now_ns = OP_MAX(replay->now_ns, record->time_ns);
	if (!replay->span_start_ns)
		replay->span_start_ns = record->time_ns;
}

/* These have no sequence number either, but for simpleperf's switches in. */
static struct op_error *play_sched(struct op_replay *replay, const struct op_record *record)
{
	keep_time(replay, record);
	replay->played += replay->held.for_sleeps && record->kind == OP_RECORD_SWITCH_IN;
	if (record->kind == OP_RECORD_SWITCHES_END)
		OP_TRY(op_engine_consume(
			replay->sources.engine,
			&(struct op_record){
				.kind = OP_RECORD_LEDGER,
				.ledger = { replay->wait_event, OP_LEDGER_WAIT_GAPS, 1, false } }));
	return op_held_take(&replay->held, record);
}

static struct op_error *play(void *argument, const struct op_record *record)
{
	struct op_replay *replay = argument;
	if (op_record_is_sched(record))
		return play_sched(replay, record);
	/* These take no sequence number, so that a file's numbers are the same in any session. */
	if (record->kind == OP_RECORD_RENAME || record->kind == OP_RECORD_CGROUP)
		return op_sources_consume(&replay->sources, record);
	replay->played++;
	keep_time(replay, record);
	if (record->kind == OP_RECORD_SAMPLE && replay->held.sleep_event == OP_NONE &&
	    !op_chain_is_deferred(&record->sample))
		return op_sources_consume(&replay->sources, record);
	return play_other(replay, record);
}

static struct op_error *deliver(struct op_replay *replay, uint64_t limit_ns)
{
	OP_TRY(op_imported_kernel_place(&replay->kernel, &replay->metadata,
					replay->sources.order.latest_ns, replay->sources.engine));
	OP_TRY(follow_waits(replay));
	OP_TRY(op_order_deliver(&replay->sources.order, limit_ns, play, replay));
	OP_TRY(op_engine_caught_up(replay->sources.engine, replay->now_ns));
	replay->half_full_ns = 0;
	const uint64_t lingered_ns = replay->now_ns - OP_MIN(replay->linger_ns, replay->now_ns);
	return op_engine_advance(replay->sources.engine, OP_MIN(replay->sweep_ns, lingered_ns));
}

static struct op_error *play_until(struct op_replay *replay, uint64_t limit_ns)
{
	OP_TRY(deliver(replay, limit_ns));
	return flush_if_due(replay);
}

static size_t queue_limit(const struct op_replay *replay)
{
	const struct op_metadata *metadata = &replay->metadata;
	const bool is_one_round = metadata->events.count &&
				  (metadata->events.items[0].attr.flags & OP_PERF_WRITE_BACKWARD);
	if (metadata->rounds == OP_ROUNDS_MARKED || is_one_round || metadata->part_count)
		return MOST_ROUND_BYTES;
	return metadata->rounds == OP_ROUNDS_NONE ? MOST_UNMARKED_BYTES : MOST_FIRST_ROUND_BYTES;
}

static struct op_error *shorten_queue(struct op_replay *replay)
{
	const struct op_order *order = &replay->sources.order;
	if (!replay->sources.engine && replay->has_waits &&
	    order->records.size > MOST_UNMARKED_BYTES)
		OP_TRY(op_replay_begin(replay));
	if (!replay->sources.engine && order->records.size > MOST_UNBEGUN_BYTES)
		return op_error_new("it has no sample among its first %zu records",
				    order->queue.count);
	const size_t limit = queue_limit(replay);
	if (!replay->half_full_ns && order->records.size >= limit / 2)
		replay->half_full_ns = order->latest_ns;
	if (order->records.size < limit || !replay->sources.engine)
		return NULL;
	if (replay->metadata.rounds == OP_ROUNDS_UNKNOWN)
		replay->metadata.rounds = OP_ROUNDS_NONE;
	return play_until(replay, replay->half_full_ns);
}

struct op_error *op_replay_push(struct op_replay *replay, const struct op_record *record)
{
	if (record->time_ns >= OP_AFTERWARDS_NS) {
		if (replay->afterwards.records.size > MOST_ROUND_BYTES)
			return op_error_new("it has more than %zu samples with impossible times",
					    replay->afterwards.queue.count);
		return op_order_push(&replay->afterwards, record);
	}
	OP_TRY(op_order_push(&replay->sources.order, record));
	return replay->sources.order.records.size < MOST_UNMARKED_BYTES / 2 ? NULL
									    : shorten_queue(replay);
}

struct op_error *op_replay_until(struct op_replay *replay, uint64_t limit_ns)
{
	replay->metadata.rounds = OP_ROUNDS_MARKED;
	return replay->sources.engine ? play_until(replay, limit_ns) : NULL;
}

struct op_error *op_replay_end_round(struct op_replay *replay)
{
	const uint64_t limit_ns = replay->round_ns;
	replay->round_ns = replay->sources.order.latest_ns;
	return op_replay_until(replay, limit_ns);
}

static struct op_error *play_at_the_end(void *argument, const struct op_record *record)
{
	const struct op_replay *replay = argument;
	struct op_record dated = *record;
	dated.time_ns = replay->now_ns;
	op_engine_drop_times(replay->sources.engine);
	return play(argument, &dated);
}

static struct op_error *finish(struct op_replay *replay)
{
	OP_TRY(deliver(replay, UINT64_MAX));
	OP_TRY(op_order_deliver(&replay->afterwards, UINT64_MAX, play_at_the_end, replay));
	OP_TRY(op_held_drain(&replay->held));
	OP_TRY(op_engine_consume(
		replay->sources.engine,
		&(struct op_record){ .kind = OP_RECORD_SWITCHES_END, .time_ns = replay->now_ns }));
	OP_TRY(op_sources_drain(&replay->sources, OP_DRAIN_LAST));

	/* The last drain may have added counts, and their flush needs a sequence number. */
	replay->played += replay->played == replay->first_unflushed;
	const struct op_record unended = { .kind = OP_RECORD_LEDGER,
					   .ledger = { OP_NONE, OP_LEDGER_RUNS_BEGUN, 1, false } };
	if (replay->metadata.is_cut_short)
		OP_TRY(op_engine_consume(replay->sources.engine, &unended));
	return flush(replay);
}

/* Every source here is one, and `type` is its first member. */
static const struct op_import_source *import_source_of(const struct op_source *source)
{
	return (const struct op_import_source *)source->type;
}

struct op_error *op_replay_offer(struct op_replay *replay, const struct op_perf_decoded *trailer,
				 const struct op_perf_header *header, struct op_cursor body)
{
	OP_VEC_EACH(source, &replay->sources.list)
		if (import_source_of(source)->take)
			OP_TRY(import_source_of(source)->take(source->self, trailer, header, body));
	return NULL;
}

struct op_error *op_replay_run(struct op_replay *replay,
			       const struct op_import_source *const *sources, size_t count)
{
	replay->metadata.recording.separate = replay->options->separate;
	replay->metadata.written_wall_ns = replay->input->modified_wall_ns;
	op_imported_kernel_look_beside(&replay->kernel, replay->input->name);
	replay->origin = op_hasher_new();
	for (size_t i = 0; i < count; i++) {
		void *self = replay->origin ? sources[i]->open(replay) : NULL;
		OP_TRY(self ? op_sources_add(&replay->sources, &sources[i]->type, self)
			    : op_error_no_memory());
	}
	replay->sources.observed = false;
	OP_TRY(op_sources_drain(&replay->sources, OP_DRAIN_READY));
	if (!replay->sources.engine && replay->has_waits) /* and no samples */
		OP_TRY(op_replay_begin(replay));
	if (replay->sources.engine)
		OP_TRY(finish(replay));
	OP_VEC_EACH(source, &replay->sources.list)
		OP_TRY(import_source_of(source)->conclude(source->self));
	return op_imported_rules_warn(&replay->rules, replay->warnings);
}
