#include "pp/import/trace/auxtrace.h"

#include <inttypes.h>

#include "pp/import/trace/state.h"

enum {
	RECORD_AUX = 11,
	RECORD_ITRACE_START = 12,
	RECORD_SWITCH_CPU_WIDE = 15,
	RECORD_AUX_OUTPUT_HW_ID = 21,
};
enum {
	MOST_RUNS = 1 << 16
};

static bool decodes(const struct op_auxtrace *auxtrace)
{
	return op_packets_can_decode && auxtrace->units.kind == OP_TRACE_CORESIGHT;
}

static struct op_error *add_event(struct op_auxtrace *auxtrace, uint32_t *position)
{
	struct op_event event = { .name = "instructions",
				  .pmu = "cs_etm",
				  .type = OP_PERF_TYPE_RAW,
				  .count = OP_MAX(auxtrace->options.itrace.period, 1),
				  .kernel = true,
				  .user = true,
				  .sampling = OP_SAMPLING_TRACE,
				  .unit = OP_UNIT_INSTRUCTIONS,
				  .description = "decoded from CoreSight trace" };
	OP_VEC_EACH(recorded, &auxtrace->replay->metadata->events)
		if (recorded->attr.type == auxtrace->units.pmu_type) {
			event.kernel = !(recorded->attr.flags & OP_PERF_EXCLUDE_KERNEL);
			event.user = !(recorded->attr.flags & OP_PERF_EXCLUDE_USER);
		}
	return op_replay_add_event(auxtrace->replay, &event, position);
}

static struct op_error *begin_decoding(struct op_auxtrace *auxtrace)
{
	static const struct op_search usual_places;
	const struct op_trace_options *options = &auxtrace->options;
	struct op_trace_state *shared = &auxtrace->shared;
	OP_TRY(op_finder_new(options->search ? options->search : &usual_places, &auxtrace->finder));
	shared->blocks.host = op_replay_host(auxtrace->replay);
	shared->blocks.finder = auxtrace->finder;
	OP_TRY(op_blocks_begin(&shared->blocks));
	shared->counts = (struct op_counts){
		.engine = auxtrace->replay->engine,
		.blocks = &shared->blocks,
		.separate = auxtrace->replay->metadata->recording.separate,
		.every_instruction = !options->itrace.period,
	};
	OP_TRY(add_event(auxtrace, &shared->counts.event));

	auxtrace->followers = calloc(auxtrace->units.list.count, sizeof *auxtrace->followers);
	if (!auxtrace->followers)
		return op_error_no_memory();
	for (size_t i = 0; i < auxtrace->units.list.count; i++)
		auxtrace->followers[i] = (struct op_follower){
			.shared = shared,
			.unit = &auxtrace->units.list.items[i],
			.path = { .counts = &shared->counts, .itrace = options->itrace },
		};
	const struct op_packets_config config = { &auxtrace->units, op_follower_take,
						  auxtrace->followers, sizeof *auxtrace->followers,
						  options->listing };
	return op_packets_new(&config, &auxtrace->packets);
}

static struct op_error *read_bytes(void *self, const struct op_aux_chunk *chunk,
				   const uint8_t *bytes, size_t size)
{
	struct op_auxtrace *auxtrace = self;
	if (!auxtrace->packets)
		OP_TRY(begin_decoding(auxtrace));
	auxtrace->shared.chunk = chunk;
	OP_TRY(op_packets_read(auxtrace->packets, chunk, bytes, size));
	struct op_counts *counts = &auxtrace->shared.counts;
	return counts->runs.count < MOST_RUNS ? NULL : op_counts_drain(counts);
}

static struct op_error *end_bytes(void *self)
{
	const struct op_auxtrace *auxtrace = self;
	return auxtrace->packets ? op_packets_end(auxtrace->packets) : NULL;
}

struct op_error *op_auxtrace_new(const struct op_trace_options *options, struct op_input *input,
				 struct op_replay *replay, struct op_auxtrace **out)
{
	struct op_auxtrace *auxtrace = malloc(sizeof *auxtrace);
	if (!auxtrace)
		return op_error_no_memory();
	*auxtrace = (struct op_auxtrace){
		.options = *options,
		.replay = replay,
		.areas = { .input = input, .reader = { auxtrace, read_bytes, end_bytes } },
	};
	*out = auxtrace;
	return NULL;
}

void op_auxtrace_free(struct op_auxtrace *auxtrace)
{
	if (!auxtrace)
		return;
	op_packets_free(auxtrace->packets);
	for (size_t i = 0; auxtrace->followers && i < auxtrace->units.list.count; i++)
		op_path_release(&auxtrace->followers[i].path);
	free(auxtrace->followers);
	op_counts_release(&auxtrace->shared.counts);
	op_mapping_history_release(&auxtrace->shared.history);
	op_blocks_release(&auxtrace->shared.blocks);
	op_finder_free(auxtrace->finder);
	op_areas_release(&auxtrace->areas);
	op_trace_units_release(&auxtrace->units);
	free(auxtrace);
}

struct op_error *op_auxtrace_describe(struct op_auxtrace *auxtrace, struct op_cursor body)
{
	OP_TRY(op_trace_units_read(&auxtrace->units, body));
	if (!decodes(auxtrace))
		return NULL;
	auxtrace->replay->linger_ns = OP_MAPPING_HISTORY_NS;
	if (auxtrace->options.listing)
		OP_VEC_EACH(unit, &auxtrace->units.list)
			(void)fprintf(auxtrace->options.listing,
				      "%s CPU %" PRIu32 " TRCCONFIGR %" PRIx32
				      " TRCTRACEIDR %x TRCIDR0 %" PRIx32 " TRCIDR1 %" PRIx32
				      " TRCIDR2 %" PRIx32 " TRCIDR8 %" PRIx32 "\n",
				      unit->is_ete ? "ETE" : "ETMv4", unit->cpu, unit->configr,
				      unit->trace_id, unit->idr0, unit->idr1, unit->idr2,
				      unit->idr8);
	return NULL;
}

struct op_error *op_auxtrace_add_piece(struct op_auxtrace *auxtrace, struct op_cursor body)
{
	auxtrace->has_pieces = true;
	return decodes(auxtrace) ? op_areas_add_piece(&auxtrace->areas, body) : NULL;
}

/* `in` is at the fields that sample_id_all adds. */
static void take_trailer(const struct op_perf_layout *layout, struct op_cursor *in,
			 struct op_record *record)
{
	const uint64_t type = layout->sample_id_all ? layout->sample_type : 0;
	if (type & OP_PERF_SAMPLE_TID) {
		record->pid = op_cursor_u32(in);
		record->tid = op_cursor_u32(in);
	}
	if (type & OP_PERF_SAMPLE_TIME)
		record->time_ns = op_cursor_u64(in);
	if (type & OP_PERF_SAMPLE_ID)
		op_cursor_u64(in);
	if (type & OP_PERF_SAMPLE_STREAM_ID)
		op_cursor_u64(in);
	if (type & OP_PERF_SAMPLE_CPU)
		record->trace.cpu = op_cursor_u32(in);
}

/* Trace names only threads, and these records say whose one is. That makes an empty stretch, to be
 * played in its turn; but simpleperf lists running threads before it describes the trace. */
static struct op_error *take_thread(struct op_auxtrace *auxtrace, struct op_cursor body,
				    struct op_record *record, bool *made)
{
	struct op_mapping_history *history = &auxtrace->shared.history;
	record->pid = op_cursor_u32(&body);
	record->tid = op_cursor_u32(&body);
	if (body.failed || op_mapping_history_pid_of(history, record->tid) == record->pid)
		return NULL;
	*made = decodes(auxtrace);
	return *made || auxtrace->replay->engine
		       ? NULL
		       : op_mapping_history_add_thread(history, record->pid, record->tid);
}

struct op_error *op_auxtrace_decode(struct op_auxtrace *auxtrace,
				    const struct op_perf_layout *layout,
				    const struct op_perf_header *header, struct op_cursor body,
				    struct op_record *out, bool *made)
{
	*made = false;
	*out = (struct op_record){ OP_RECORD_TRACE, UINT32_MAX, UINT32_MAX,
				   .trace.cpu = UINT32_MAX };
	if (header->type == OP_PERF_RECORD_COMM || header->type == RECORD_ITRACE_START ||
	    header->type == RECORD_SWITCH_CPU_WIDE)
		return take_thread(auxtrace, body, out, made);
	if (header->type == RECORD_AUX && decodes(auxtrace)) {
		out->trace.offset = op_cursor_u64(&body);
		out->trace.size = op_cursor_u64(&body);
		out->trace.flags = op_cursor_u64(&body);
		take_trailer(layout, &body, out);
		*made = !body.failed;
	} else if (header->type == RECORD_AUX_OUTPUT_HW_ID && decodes(auxtrace)) {
		const uint64_t hardware_id = op_cursor_u64(&body);
		take_trailer(layout, &body, out);
		if (!body.failed)
			op_trace_units_announce(&auxtrace->units, out->trace.cpu, hardware_id);
	}
	return NULL;
}

struct op_error *op_auxtrace_play(struct op_auxtrace *auxtrace, const struct op_record *record)
{
	if (!decodes(auxtrace))
		return NULL;
	const struct op_replay *replay = auxtrace->replay;
	OP_TRY(op_mapping_history_note(&auxtrace->shared.history, replay->engine, record,
				       replay->played));
	return record->kind == OP_RECORD_TRACE
		       ? op_areas_add_chunk(&auxtrace->areas, record, replay->played)
		       : NULL;
}

struct op_error *op_auxtrace_drain(struct op_auxtrace *auxtrace)
{
	OP_TRY(op_counts_drain(&auxtrace->shared.counts));
	return op_auxtrace_add_notes(auxtrace);
}

bool op_auxtrace_is_waiting(const struct op_auxtrace *auxtrace)
{
	return auxtrace->areas.waiting.count;
}

struct op_error *op_auxtrace_finish(struct op_auxtrace *auxtrace)
{
	return op_areas_finish(&auxtrace->areas);
}

bool op_auxtrace_was_of_use(const struct op_auxtrace *auxtrace)
{
	return auxtrace->options.listing ? auxtrace->packets != NULL
					 : auxtrace->shared.counts.samples > 0;
}
