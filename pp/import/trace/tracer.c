#include "pp/import/trace/tracer.h"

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

static bool decodes(const struct op_tracer *tracer)
{
	return op_packets_can_decode && tracer->units.kind == OP_TRACE_CORESIGHT;
}

static struct op_error *add_event(struct op_tracer *tracer, uint32_t *position)
{
	struct op_event event = { .name = "instructions",
				  .pmu = "cs_etm",
				  .type = OP_PERF_TYPE_RAW,
				  .count = OP_MAX(tracer->options.itrace.period, 1),
				  .kernel = true,
				  .user = true,
				  .sampling = OP_SAMPLING_TRACE,
				  .unit = OP_UNIT_INSTRUCTIONS,
				  .description = "decoded from CoreSight trace" };
	OP_VEC_EACH(recorded, &tracer->replay->catalogue->events)
		if (recorded->attr.type == tracer->units.pmu_type) {
			event.kernel = !(recorded->attr.flags & OP_PERF_EXCLUDE_KERNEL);
			event.user = !(recorded->attr.flags & OP_PERF_EXCLUDE_USER);
		}
	return op_replay_add_event(tracer->replay, &event, position);
}

static struct op_error *begin_decoding(struct op_tracer *tracer)
{
	static const struct op_search usual_places;
	const struct op_trace_options *options = &tracer->options;
	struct op_terrain *terrain = &tracer->terrain;
	OP_TRY(op_finder_new(options->search ? options->search : &usual_places, &tracer->finder));
	terrain->blocks.host = op_replay_host(tracer->replay);
	terrain->blocks.finder = tracer->finder;
	OP_TRY(op_blocks_begin(&terrain->blocks));
	terrain->counts = (struct op_counts){
		.engine = tracer->replay->engine,
		.blocks = &terrain->blocks,
		.separate = tracer->replay->catalogue->recording.separate,
		.every_instruction = !options->itrace.period,
	};
	OP_TRY(add_event(tracer, &terrain->counts.event));

	tracer->followers = calloc(tracer->units.list.count, sizeof *tracer->followers);
	if (!tracer->followers)
		return op_error_no_memory();
	for (size_t i = 0; i < tracer->units.list.count; i++)
		tracer->followers[i] = (struct op_follower){
			.terrain = terrain,
			.unit = &tracer->units.list.items[i],
			.path = { .counts = &terrain->counts, .itrace = options->itrace },
		};
	const struct op_packets_config config = { &tracer->units, op_follower_take,
						  tracer->followers, sizeof *tracer->followers,
						  options->listing };
	return op_packets_new(&config, &tracer->packets);
}

static struct op_error *read_bytes(void *self, const struct op_stretch *stretch,
				   const uint8_t *bytes, size_t size)
{
	struct op_tracer *tracer = self;
	if (!tracer->packets)
		OP_TRY(begin_decoding(tracer));
	tracer->terrain.stretch = stretch;
	OP_TRY(op_packets_read(tracer->packets, stretch, bytes, size));
	struct op_counts *counts = &tracer->terrain.counts;
	return counts->runs.count < MOST_RUNS ? NULL : op_counts_drain(counts);
}

static struct op_error *end_bytes(void *self)
{
	const struct op_tracer *tracer = self;
	return tracer->packets ? op_packets_end(tracer->packets) : NULL;
}

struct op_error *op_tracer_new(const struct op_trace_options *options, struct op_input *input,
			       struct op_replay *replay, struct op_tracer **out)
{
	struct op_tracer *tracer = malloc(sizeof *tracer);
	if (!tracer)
		return op_error_no_memory();
	*tracer = (struct op_tracer){
		.options = *options,
		.replay = replay,
		.areas = { .input = input, .reader = { tracer, read_bytes, end_bytes } },
	};
	*out = tracer;
	return NULL;
}

void op_tracer_free(struct op_tracer *tracer)
{
	if (!tracer)
		return;
	op_packets_free(tracer->packets);
	for (size_t i = 0; tracer->followers && i < tracer->units.list.count; i++)
		op_path_release(&tracer->followers[i].path);
	free(tracer->followers);
	op_counts_release(&tracer->terrain.counts);
	op_sites_release(&tracer->terrain.sites);
	op_blocks_release(&tracer->terrain.blocks);
	op_finder_free(tracer->finder);
	op_areas_release(&tracer->areas);
	op_trace_units_release(&tracer->units);
	free(tracer);
}

struct op_error *op_tracer_describe(struct op_tracer *tracer, struct op_cursor body)
{
	OP_TRY(op_trace_units_read(&tracer->units, body));
	if (!decodes(tracer))
		return NULL;
	tracer->replay->linger_ns = OP_SITES_MEMORY_NS;
	if (tracer->options.listing)
		OP_VEC_EACH(unit, &tracer->units.list)
			(void)fprintf(tracer->options.listing,
				      "%s CPU %" PRIu32 " TRCCONFIGR %" PRIx32
				      " TRCTRACEIDR %x TRCIDR0 %" PRIx32 " TRCIDR1 %" PRIx32
				      " TRCIDR2 %" PRIx32 " TRCIDR8 %" PRIx32 "\n",
				      unit->is_ete ? "ETE" : "ETMv4", unit->cpu, unit->configr,
				      unit->trace_id, unit->idr0, unit->idr1, unit->idr2,
				      unit->idr8);
	return NULL;
}

struct op_error *op_tracer_add_piece(struct op_tracer *tracer, struct op_cursor body)
{
	tracer->has_pieces = true;
	return decodes(tracer) ? op_areas_add_piece(&tracer->areas, body) : NULL;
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
static struct op_error *take_thread(struct op_tracer *tracer, struct op_cursor body,
				    struct op_record *record, bool *made)
{
	struct op_sites *sites = &tracer->terrain.sites;
	record->pid = op_cursor_u32(&body);
	record->tid = op_cursor_u32(&body);
	if (body.failed || op_sites_process_of(sites, record->tid) == record->pid)
		return NULL;
	*made = decodes(tracer);
	return *made || tracer->replay->engine
		       ? NULL
		       : op_sites_add_thread(sites, record->pid, record->tid);
}

struct op_error *op_tracer_decode(struct op_tracer *tracer, const struct op_perf_layout *layout,
				  const struct op_perf_header *header, struct op_cursor body,
				  struct op_record *out, bool *made)
{
	*made = false;
	*out = (struct op_record){ OP_RECORD_TRACE, UINT32_MAX, UINT32_MAX,
				   .trace.cpu = UINT32_MAX };
	if (header->type == OP_PERF_RECORD_COMM || header->type == RECORD_ITRACE_START ||
	    header->type == RECORD_SWITCH_CPU_WIDE)
		return take_thread(tracer, body, out, made);
	if (header->type == RECORD_AUX && decodes(tracer)) {
		out->trace.offset = op_cursor_u64(&body);
		out->trace.size = op_cursor_u64(&body);
		out->trace.flags = op_cursor_u64(&body);
		take_trailer(layout, &body, out);
		*made = !body.failed;
	} else if (header->type == RECORD_AUX_OUTPUT_HW_ID && decodes(tracer)) {
		const uint64_t hardware_id = op_cursor_u64(&body);
		take_trailer(layout, &body, out);
		if (!body.failed)
			op_trace_units_announce(&tracer->units, out->trace.cpu, hardware_id);
	}
	return NULL;
}

struct op_error *op_tracer_play(struct op_tracer *tracer, const struct op_record *record)
{
	if (!decodes(tracer))
		return NULL;
	const struct op_replay *replay = tracer->replay;
	OP_TRY(op_sites_note(&tracer->terrain.sites, replay->engine, record, replay->played));
	return record->kind == OP_RECORD_TRACE
		       ? op_areas_add_stretch(&tracer->areas, record, replay->played)
		       : NULL;
}

struct op_error *op_tracer_drain(struct op_tracer *tracer)
{
	OP_TRY(op_counts_drain(&tracer->terrain.counts));
	return op_tracer_note_missing(tracer);
}

bool op_tracer_is_waiting(const struct op_tracer *tracer)
{
	return tracer->areas.waiting.count;
}

struct op_error *op_tracer_finish(struct op_tracer *tracer)
{
	return op_areas_finish(&tracer->areas);
}

bool op_tracer_was_of_use(const struct op_tracer *tracer)
{
	return tracer->options.listing ? tracer->packets != NULL
				       : tracer->terrain.counts.samples > 0;
}
