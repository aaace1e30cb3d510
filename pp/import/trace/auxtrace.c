#include "pp/import/trace/auxtrace.h"

#include <inttypes.h>

#include "pp/import/file/stream.h"

enum {
	MOST_RUNS = 1 << 16
};

static struct op_error *add_event(struct op_auxtrace *auxtrace, uint32_t *number)
{
	/* A gap in the trace cuts a period short, so periods vary. */
	const uint64_t period = auxtrace->options->itrace.period;
	struct op_event event = { .name = "instructions",
				  .pmu = "cs_etm",
				  .type = OP_PERF_TYPE_RAW,
				  .count = OP_MAX(period, 1),
				  .weight = period > 1 ? OP_WEIGHT_PERIOD : OP_WEIGHT_SAMPLES,
				  .kernel = true,
				  .user = true,
				  .sampling = OP_SAMPLING_TRACE,
				  .unit = OP_UNIT_INSTRUCTIONS,
				  .description = "decoded from CoreSight trace" };
	OP_VEC_EACH(recorded, &auxtrace->replay->metadata.events)
		if (recorded->attr.type == auxtrace->units.pmu_type) {
			event.kernel = !(recorded->attr.flags & OP_PERF_EXCLUDE_KERNEL);
			event.user = !(recorded->attr.flags & OP_PERF_EXCLUDE_USER);
		}
	return op_engine_add_event(auxtrace->replay->sources.engine, &event, number);
}

static struct op_error *begin_decoding(struct op_auxtrace *auxtrace)
{
	const struct op_perf_import *options = auxtrace->options;
	struct op_trace_state *shared = &auxtrace->shared;
	OP_TRY(op_blocks_begin(&shared->blocks, auxtrace->replay));
	shared->counts = (struct op_counts){
		.engine = auxtrace->replay->sources.engine,
		.blocks = &shared->blocks,
		.itrace = options->itrace,
	};
	OP_TRY(add_event(auxtrace, &shared->counts.event));

	auxtrace->followers = calloc(auxtrace->units.list.count, sizeof *auxtrace->followers);
	if (!auxtrace->followers)
		return op_error_no_memory();
	for (size_t i = 0; i < auxtrace->units.list.count; i++)
		auxtrace->followers[i] = (struct op_follower){
			.shared = shared,
			.unit = &auxtrace->units.list.items[i],
			.path.counts = &shared->counts,
		};
	const struct op_packets_config config = { &auxtrace->units,    op_follower_take,
						  auxtrace->followers, sizeof *auxtrace->followers,
						  options->listing,    &auxtrace->faults };
	return op_packets_new(&config, &auxtrace->packets);
}

static struct op_error *read_bytes(void *self, const struct op_aux_chunk *chunk,
				   const uint8_t *bytes, size_t size)
{
	struct op_auxtrace *auxtrace = self;
	if (!size && !auxtrace->packets)
		return NULL;
	if (!auxtrace->packets)
		OP_TRY(begin_decoding(auxtrace));
	auxtrace->shared.chunk = chunk;
	OP_TRY(op_packets_read(auxtrace->packets, chunk, bytes, size));
	struct op_counts *counts = &auxtrace->shared.counts;
	return !size || counts->runs.count < MOST_RUNS ? NULL : op_counts_drain(counts);
}

static void *open_trace(struct op_replay *replay)
{
	struct op_auxtrace *auxtrace = malloc(sizeof *auxtrace);
	if (auxtrace)
		*auxtrace = (struct op_auxtrace){
			.options = replay->options,
			.replay = replay,
			.areas = { .input = replay->input,
				   .read = read_bytes,
				   .argument = auxtrace },
		};
	return auxtrace;
}

static void free_trace(void *self)
{
	struct op_auxtrace *auxtrace = self;
	op_packets_free(auxtrace->packets);
	for (size_t i = 0; auxtrace->followers && i < auxtrace->units.list.count; i++)
		free(auxtrace->followers[i].path.stack);
	free(auxtrace->followers);
	op_counts_release(&auxtrace->shared.counts);
	op_mapping_history_release(&auxtrace->shared.history);
	op_blocks_release(&auxtrace->shared.blocks);
	op_areas_release(&auxtrace->areas);
	op_vec_release(&auxtrace->units.list);
	free(auxtrace);
}

static struct op_error *take_description(struct op_auxtrace *auxtrace, struct op_cursor body)
{
	OP_TRY(op_trace_units_read(&auxtrace->units, body));
	auxtrace->decodes = op_packets_can_decode && auxtrace->units.kind == OP_TRACE_CORESIGHT;
	if (!auxtrace->decodes)
		return NULL;
	auxtrace->replay->sources.observed = true;
	auxtrace->replay->linger_ns = OP_MAPPING_HISTORY_NS;
	if (auxtrace->options->listing)
		OP_VEC_EACH(unit, &auxtrace->units.list)
			(void)fprintf(auxtrace->options->listing,
				      "%s CPU %" PRIu32 " TRCCONFIGR %" PRIx32
				      " TRCTRACEIDR %x TRCIDR0 %" PRIx32 " TRCIDR1 %" PRIx32
				      " TRCIDR2 %" PRIx32 " TRCIDR8 %" PRIx32 "\n",
				      unit->is_ete ? "ETE" : "ETMv4", unit->cpu, unit->configr,
				      unit->trace_id, unit->idr0, unit->idr1, unit->idr2,
				      unit->idr8);
	return NULL;
}

/* Trace names only threads, and these records say which process one is in. That is played in its
 * turn; but simpleperf lists the running threads before it describes the trace. */
static struct op_error *take_thread(struct op_auxtrace *auxtrace, struct op_cursor body)
{
	struct op_mapping_history *history = &auxtrace->shared.history;
	struct op_record record = { .kind = OP_RECORD_THREAD, .pid = op_cursor_u32(&body) };
	record.tid = op_cursor_u32(&body);
	if (body.failed || op_mapping_history_pid_of(history, record.tid) == record.pid)
		return NULL;
	if (!auxtrace->decodes)
		return auxtrace->replay->sources.engine
			       ? NULL
			       : op_mapping_history_add_thread(history, record.pid, record.tid);
	op_replay_keep_time(auxtrace->replay, &record);
	return op_replay_push(auxtrace->replay, &record);
}

static struct op_error *take_chunk(struct op_replay *replay, const struct op_perf_decoded *trailer,
				   struct op_cursor body)
{
	struct op_record record = trailer->record;
	record.kind = OP_RECORD_AUX;
	record.aux.cpu = trailer->cpu;
	record.aux.offset = op_cursor_u64(&body);
	record.aux.size = op_cursor_u64(&body);
	record.aux.flags = op_cursor_u64(&body);
	if (body.failed)
		return NULL;
	op_replay_keep_time(replay, &record);
	if (record.aux.size && !replay->sources.engine)
		OP_TRY(op_replay_begin(replay));
	return op_replay_push(replay, &record);
}

static struct op_error *take(void *self, const struct op_perf_decoded *trailer,
			     const struct op_perf_header *header, struct op_cursor body)
{
	struct op_auxtrace *auxtrace = self;
	switch (header->type) {
	case OP_TOOL_AUXTRACE_INFO:
		return take_description(auxtrace, body);
	case OP_TOOL_AUXTRACE:
		auxtrace->has_pieces = true;
		return auxtrace->decodes ? op_areas_add_piece(&auxtrace->areas, body) : NULL;
	case OP_PERF_RECORD_ITRACE_START:
	case OP_PERF_RECORD_SWITCH_CPU_WIDE:
		return take_thread(auxtrace, body);
	case OP_PERF_RECORD_AUX:
		return auxtrace->decodes ? take_chunk(auxtrace->replay, trailer, body) : NULL;
	case OP_PERF_RECORD_AUX_OUTPUT_HW_ID:
		if (auxtrace->decodes && body.left >= sizeof(uint64_t))
			op_trace_units_announce(&auxtrace->units, trailer->cpu,
						op_cursor_u64(&body));
		return NULL;
	default:
		return NULL;
	}
}

static struct op_error *observe(void *self, const struct op_record *record)
{
	struct op_auxtrace *auxtrace = self;
	if (!auxtrace->decodes)
		return NULL;
	const struct op_replay *replay = auxtrace->replay;
	OP_TRY(op_mapping_history_note(&auxtrace->shared.history, replay->sources.engine, record,
				       replay->played));
	return record->kind == OP_RECORD_AUX
		       ? op_areas_add_chunk(&auxtrace->areas, record, replay->played)
		       : NULL;
}

/* Chunks are decoded as they are observed, so all that is left is to hand over the sums. */
static struct op_error *drain(void *self, struct op_order *order, enum op_drain why)
{
	(void)order;
	struct op_auxtrace *auxtrace = self;
	if (why == OP_DRAIN_LAST && auxtrace->areas.waiting.count) {
		auxtrace->replay->played++; /* decoding these takes a sequence number */
		OP_TRY(op_areas_finish(&auxtrace->areas));
	}
	OP_TRY(op_counts_drain(&auxtrace->shared.counts));
	return op_auxtrace_add_notes(auxtrace);
}

const struct op_import_source op_trace_source = {
	.type = { .drain = drain, .observe = observe, .free = free_trace },
	.open = open_trace,
	.take = take,
	.conclude = op_auxtrace_conclude,
};
