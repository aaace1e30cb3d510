#include "pp/import/samples/source.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "libop/kernel/procfs.h"
#include "pp/import/file/container.h"

enum {
	MISC_FILTERED_BY_BPF = 1 << 15, /* on LOST_SAMPLES: perf record --filter left them out */
};

static void *open_importer(struct op_replay *replay)
{
	struct op_importer *importer = calloc(1, sizeof *importer);
	if (importer)
		importer->replay = replay;
	return importer;
}

static void free_importer(void *self)
{
	struct op_importer *importer = self;
	op_switch_reader_release(&importer->switches);
	op_tail_release(&importer->tail);
	op_table_release(&importer->counters);
	op_vec_release(&importer->chain);
	free(importer);
}

/* NULL for a sample with an unknown id. Records that perf makes up have no id, and the layout of
 * the first event. */
static struct op_perf_event *event_of(const struct op_metadata *metadata,
				      const struct op_perf_header *header,
				      const struct op_cursor *body)
{
	struct op_perf_event *first = metadata->events.items;
	if (metadata->events.count < 2)
		return first;
	/* The usual system-wide recording has one event, and a dummy that only tracks. */
	if (metadata->events.count == 2 && header->type == OP_PERF_RECORD_SAMPLE &&
	    first[1].attr.type == OP_PERF_TYPE_SOFTWARE && first[1].attr.config == OP_PERF_SW_DUMMY)
		return first;
	const uint64_t id = op_perf_record_id(&first->layout, header, *body);
	const struct op_perf_id *row = op_table_find(&metadata->ids, &id);
	if (row)
		return first + row->event;
	return id && header->type == OP_PERF_RECORD_SAMPLE ? NULL : first;
}

static struct op_error *take_stray_sample(struct op_importer *importer)
{
	importer->strays++;
	const struct op_record record = {
		.kind = OP_RECORD_LEDGER,
		.time_ns = importer->replay->last_time_ns,
		.ledger = { OP_NONE, OP_LEDGER_LOST_MALFORMED, 1, false },
	};
	return op_replay_push(importer->replay, &record);
}

/* Adapts a record about a process. False if it is a guest's or belongs to no process. */
static bool adapt_tracking(struct op_importer *importer, uint16_t misc,
			   struct op_perf_decoded *decoded)
{
	struct op_record *record = &decoded->record;
	if (record->kind == OP_RECORD_RENAME && decoded->synthesized) {
		const size_t length = op_kernel_thread_name_length(record->name);
		if (record->name[length]) {
			OP_SET_TEXT(importer->kworker_name, "%.*s", (int)length, record->name);
			record->name = importer->kworker_name;
		}
	}
	/* A process that was already running has mappings of its own, not its parent's. */
	if (record->kind == OP_RECORD_FORK && record->pid != record->parent_pid &&
	    (!record->time_ns || (misc & OP_PERF_MISC_FORK_EXEC)))
		record->kind = OP_RECORD_EXEC;
	return (misc & OP_PERF_MISC_MODE_MASK) <= OP_PERF_MISC_USER && record->pid != UINT32_MAX;
}

static bool is_kernel_mapping(uint16_t misc, const struct op_record *record)
{
	return record->kind == OP_RECORD_MAPPING && op_perf_mode_of(misc) == OP_MODE_KERNEL;
}

/* Whether perf made it up after the samples. Both passes ask about every record. */
static bool is_in_tail(struct op_importer *importer, const struct op_perf_decoded *decoded)
{
	importer->past_head |= !decoded->synthesized;
	return decoded->synthesized && importer->past_head;
}

static struct op_error *preview_record(void *argument, const struct op_input *input,
				       const struct op_perf_header *header,
				       const struct op_cursor *body)
{
	(void)input;
	struct op_importer *importer = argument;
	importer->past_head |= header->type == OP_PERF_RECORD_SAMPLE;
	if (header->type == OP_PERF_RECORD_SAMPLE || header->type >= OP_TOOL_ATTR)
		return NULL;
	const struct op_perf_event *event = event_of(&importer->replay->metadata, header, body);
	struct op_perf_decoded decoded;
	if (op_perf_decode(&event->layout, header, body, &importer->scratch, &decoded) !=
		    OP_PERF_DECODED ||
	    decoded.record.kind == OP_RECORD_LEDGER ||
	    decoded.record.kind == OP_RECORD_KERNEL_SYMBOL)
		return NULL;
	const bool in_tail = is_in_tail(importer, &decoded);
	if (in_tail && is_kernel_mapping(header->misc, &decoded.record))
		return op_imported_kernel_add(&importer->replay->kernel, &decoded.record);
	if (in_tail && decoded.record.kind == OP_RECORD_CGROUP)
		return op_replay_push(importer->replay, &decoded.record);
	if (in_tail != decoded.synthesized || !adapt_tracking(importer, header->misc, &decoded))
		return NULL;
	return op_tail_note(&importer->tail, &decoded.record, in_tail);
}

static struct op_error *end_preview(void *argument)
{
	struct op_importer *importer = argument;
	importer->has_tail = true;
	importer->past_head = false;
	return op_tail_begin(&importer->tail, importer->replay);
}

static struct op_error *take_loss(struct op_importer *importer, struct op_perf_event *event,
				  uint16_t misc, struct op_perf_decoded *decoded)
{
	struct op_record *record = &decoded->record;
	record->ledger.event = event->number;
	if (record->ledger.item == OP_LEDGER_LOST_RING) {
		const uint64_t count = record->ledger.value;
		record->kind = OP_RECORD_LOST;
		record->lost = (struct op_lost_record){
			(uint32_t)(event - importer->replay->metadata.events.items), count
		};
	} else if (record->ledger.item == OP_LEDGER_LOST_HARDWARE && decoded->synthesized) {
		event->lost.total += misc & MISC_FILTERED_BY_BPF ? 0 : record->ledger.value;
		record->ledger.value = 0;
	}
	op_replay_keep_time(importer->replay, record);
	if (record->kind == OP_RECORD_LOST)
		OP_TRY(op_switch_reader_take_loss(&importer->switches, importer->replay, decoded));
	return op_replay_push(importer->replay, record);
}

static struct op_error *take_tracking(struct op_importer *importer, uint16_t misc,
				      struct op_perf_decoded *decoded)
{
	struct op_record *record = &decoded->record;
	if (importer->has_tail && is_in_tail(importer, decoded))
		return NULL;
	if (is_kernel_mapping(misc, record))
		return op_imported_kernel_add(&importer->replay->kernel, record);
	if (record->kind != OP_RECORD_CGROUP && !adapt_tracking(importer, misc, decoded))
		return NULL;
	op_replay_keep_time(importer->replay, record);
	if (record->kind == OP_RECORD_MAPPING && importer->replay->metadata.simpleperf.is_recorder)
		op_simpleperf_adapt_mapping(&importer->replay->metadata.simpleperf, decoded);
	if (record->kind == OP_RECORD_MAPPING && !(decoded->protection & PROT_EXEC))
		return op_replay_push(importer->replay, record);
	return op_tail_push(&importer->tail, record, importer->replay);
}

/* Takes the fields of a record that only the importer needs. False for any other. */
static bool decode_unusual(struct op_importer *importer, const struct op_perf_header *header,
			   struct op_cursor *in, struct op_record *record)
{
	switch (header->type) {
	case OP_PERF_RECORD_CALLCHAIN_DEFERRED:
		record->kind = OP_RECORD_USER_CHAIN;
		record->user_chain.cookie = op_cursor_u64(in);
		record->user_chain.length = op_perf_take_chain(in, &importer->scratch);
		record->user_chain.frames = importer->scratch.chain;
		return true;
	default:
		return false;
	}
}

/* A record that op_perf_decode() ignores. */
static struct op_error *take_unusual(struct op_importer *importer,
				     const struct op_perf_event *event,
				     const struct op_perf_header *header, struct op_cursor body)
{
	struct op_perf_decoded decoded;
	struct op_record *record = &decoded.record;
	if (!op_perf_decode_trailer(&event->layout, &body, &decoded))
		return NULL;
	if (header->type == OP_PERF_RECORD_SWITCH || header->type == OP_PERF_RECORD_SWITCH_CPU_WIDE)
		OP_TRY(op_switch_reader_take_switch(&importer->switches, importer->replay, event,
						    header, &decoded));
	struct op_cursor in = body;
	if (!decode_unusual(importer, header, &in, record))
		return op_replay_offer(importer->replay, &decoded, header, body);
	if (in.failed)
		return NULL;
	op_replay_keep_time(importer->replay, record);
	return op_replay_push(importer->replay, record);
}

static struct op_error *take_tool_record(struct op_importer *importer,
					 const struct op_perf_header *header, struct op_cursor body)
{
	if (header->type == OP_TOOL_FINISHED_ROUND)
		return op_replay_end_round(importer->replay);
	if (header->type == OP_TOOL_ATTR && importer->strays &&
	    !importer->replay->metadata.events.count)
		return op_error_suggest(
			op_error_new("it describes its events only after their samples"),
			"with --tail-synthesize or --overwrite, record to a file and not to a "
			"pipe");
	OP_TRY(op_metadata_add_record(&importer->replay->metadata, header, body));
	return op_replay_offer(importer->replay, NULL, header, body);
}

static struct op_error *take_record(void *argument, const struct op_input *input,
				    const struct op_perf_header *header,
				    const struct op_cursor *body)
{
	struct op_importer *importer = argument;
	if (header->type >= OP_TOOL_ATTR)
		return take_tool_record(importer, header, *body);
	if (!importer->replay->sources.engine)
		op_hasher_add(importer->replay->origin, body->at, body->left);

	struct op_perf_event *event = event_of(&importer->replay->metadata, header, body);
	if (!event)
		return header->type == OP_PERF_RECORD_SAMPLE ? take_stray_sample(importer) : NULL;
	struct op_perf_decoded decoded;
	const enum op_perf_outcome outcome =
		op_perf_decode(&event->layout, header, body, &importer->scratch, &decoded);
	if (outcome == OP_PERF_MALFORMED)
		return op_input_damaged(input);
	if (header->type == OP_PERF_RECORD_SAMPLE) {
		importer->past_head = true;
		op_replay_keep_time(importer->replay, &decoded.record);
		if (!importer->replay->sources.engine)
			OP_TRY(op_replay_begin(importer->replay));
		return op_importer_take_sample(importer, event, &decoded);
	}

	/* simpleperf needs data mappings too: its Java frames point into dex files. */
	if (outcome == OP_PERF_IGNORED && !(importer->replay->metadata.simpleperf.is_recorder &&
					    decoded.record.kind == OP_RECORD_MAPPING))
		return take_unusual(importer, event, header, *body);
	if (decoded.record.kind == OP_RECORD_KERNEL_SYMBOL) {
		/* One with no time was listed by perf afterwards, and was there from the start. */
		if (decoded.record.time_ns)
			op_replay_keep_time(importer->replay, &decoded.record);
		return op_replay_push(importer->replay, &decoded.record);
	}
	if (decoded.record.kind == OP_RECORD_LEDGER)
		return take_loss(importer, event, header->misc, &decoded);
	return take_tracking(importer, header->misc, &decoded);
}

static struct op_error *complete_until(void *argument, uint64_t time_ns)
{
	struct op_importer *importer = argument;
	return op_replay_until(importer->replay, time_ns);
}

static uint64_t excess(uint64_t amount, uint64_t over)
{
	return amount - OP_MIN(amount, over);
}

static struct op_error *enter_loss(struct op_engine *engine, uint32_t event, uint64_t count)
{
	const struct op_record record = { .kind = OP_RECORD_LEDGER,
					  .ledger = { event, OP_LEDGER_LOST_RING, count, false } };
	return count ? op_engine_consume(engine, &record) : NULL;
}

/* A recording tells of its losses twice. The kernel writes a LOST record when a ring has room
 * again: that misses the last loss, and names whichever event wrote next. Since Linux 6.0, perf
 * closes with each event's true total. The totals have no times, so each flush enters the records
 * so far in the ledger, and the last one makes that up to the totals. */
static struct op_error *enter_losses(struct op_metadata *metadata, bool is_last,
				     struct op_engine *engine)
{
	uint64_t total = 0;
	uint64_t entered = 0;
	OP_VEC_EACH(event, &metadata->events) {
		total += event->lost.total;
		entered += event->lost.entered;
	}
	/* With --switch-output, the totals also cover the files before this one. */
	const bool by_totals = is_last && total && !metadata->switches_output;
	uint64_t left = by_totals ? excess(total, entered) : UINT64_MAX;
	OP_VEC_EACH(event, &metadata->events) {
		struct op_perf_losses *lost = &event->lost;
		const uint64_t more = OP_MIN(
			left, excess(by_totals ? lost->total : lost->announced, lost->entered));
		OP_TRY(enter_loss(engine, event->number, more));
		lost->entered += more;
		left -= more;
	}
	return is_last ? enter_loss(engine, OP_NONE, metadata->simpleperf.dropped_samples) : NULL;
}

static struct op_error *drain(void *self, struct op_order *order, enum op_drain why)
{
	(void)order;
	struct op_importer *importer = self;
	struct op_replay *replay = importer->replay;
	if (why != OP_DRAIN_READY)
		return enter_losses(&replay->metadata, why == OP_DRAIN_LAST,
				    replay->sources.engine);
	const struct op_raw_sink sink = { .self = importer,
					  .take = take_record,
					  .preview = preview_record,
					  .previewed = end_preview,
					  .time_ns = &replay->last_time_ns,
					  .complete_until = complete_until };
	return op_container_read(replay->input, &replay->metadata, &sink, replay->warnings);
}

static struct op_error *conclude(void *self)
{
	const struct op_importer *importer = self;
	const struct op_replay *replay = importer->replay;
	if (importer->switches.lacks_cpus)
		OP_TRY(op_strings_add(
			replay->warnings,
			"it has the switches of only some CPUs, so it gives no waits"));
	if (replay->sample_records || replay->has_other_result)
		return importer->strays
			       ? op_strings_addf(replay->warnings,
						 "%" PRIu64
						 " samples of no known event were left out",
						 importer->strays)
			       : NULL;
	if (replay->metadata.is_directory && !replay->metadata.part_count)
		return op_error_suggest(
			op_error_new("perf record --threads put its samples in files data.N, "
				     "which are not beside it"),
			"give the whole directory that perf made");
	if (replay->warnings->count || importer->strays)
		return op_error_new("it is cut short or damaged before its first sample");
	if (replay->options->may_be_empty)
		return NULL;
	return op_error_suggest(op_error_new("it holds 0 samples"),
				"record for longer, or at a higher frequency");
}

const struct op_import_source op_perf_data_source = {
	.type = { .drain = drain, .free = free_importer },
	.open = open_importer,
	.conclude = conclude,
};
