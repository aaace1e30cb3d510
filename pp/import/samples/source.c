#include "pp/import/perf_data.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "pp/import/file/container.h"
#include "pp/import/samples/samples.h"
#include "pp/import/samples/tail.h"

enum {
	STACK_DEPTH = 1024
};

/* What the kernel writes only for perf and simpleperf. */
enum {
	RECORD_SWITCH = 14,
	RECORD_SWITCH_CPU_WIDE = 15,
	RECORD_KSYMBOL = 17,
	RECORD_CALLCHAIN_DEFERRED = 22,
};
enum {
	MISC_SWITCH_OUT = 1 << 13,
	MISC_FILTERED_BY_BPF = 1 << 15, /* on LOST_SAMPLES: perf record --filter left them out */
	KSYMBOL_UNREGISTER = 1,
};

struct importer {
	struct op_metadata metadata;
	struct op_replay replay;
	struct op_samples samples;
	struct op_perf_scratch *scratch;
	struct op_hasher *origin; /* of every record up to the first sample, which makes the UUID */
	uint64_t last_time_ns;
	uint64_t strays;

	struct op_tail tail;
	bool has_tail;  /* whose records were taken in a first pass */
	bool past_head; /* a record from a ring has come, so synthesized ones are the tail */
};

static void importer_release(struct importer *importer)
{
	op_auxtrace_free(importer->replay.auxtrace);
	op_tail_release(&importer->tail);
	op_samples_release(&importer->samples);
	op_replay_release(&importer->replay);
	op_metadata_release(&importer->metadata);
	op_hasher_free(importer->origin);
	free(importer->scratch);
}

static struct op_error *begin(struct importer *importer)
{
	struct op_recording *recording = &importer->metadata.recording;
	memcpy(&recording->uuid, op_hasher_digest(importer->origin).bytes, sizeof recording->uuid);
	OP_VEC_EACH(event, &importer->metadata.events)
		if ((event->attr.sample_type & OP_PERF_SAMPLE_CALLCHAIN) ||
		    op_perf_event_is_off_cpu(event))
			recording->stack_depth = STACK_DEPTH;
	return op_replay_begin(&importer->replay);
}

/* NULL if the id is nobody's. The records that perf makes up have none, and the first layout. */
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

static struct op_error *take_stray_sample(struct importer *importer)
{
	importer->strays++;
	const struct op_record record = {
		.kind = OP_RECORD_LEDGER,
		.time_ns = importer->last_time_ns,
		.ledger = { OP_NONE, OP_LEDGER_LOST_MALFORMED, 1, false },
	};
	return op_replay_push(&importer->replay, &record);
}

static struct op_error *push(void *argument, const struct op_record *record)
{
	struct importer *importer = argument;
	if (record->kind == OP_RECORD_MAPPING)
		OP_TRY(op_identifier_note(&importer->replay.identifier, &record->mapping));
	return op_replay_push(&importer->replay, record);
}

/* Whether a fork, exec, exit or mapping is of one of the host's processes. */
static bool adapt_tracking(uint16_t misc, struct op_perf_decoded *decoded)
{
	struct op_record *record = &decoded->record;
	/* A process that was already running has mappings of its own, not its parent's. */
	if (record->kind == OP_RECORD_FORK && record->pid != record->parent_pid &&
	    (!record->time_ns || (misc & OP_PERF_MISC_FORK_EXEC)))
		record->kind = OP_RECORD_EXEC;
	return (misc & OP_PERF_MISC_MODE_MASK) <= OP_PERF_MISC_USER && record->pid != OP_KERNEL_PID;
}

static bool is_kernel_mapping(uint16_t misc, const struct op_record *record)
{
	return record->kind == OP_RECORD_MAPPING && op_perf_mode_of(misc) == OP_MODE_KERNEL;
}

/* Whether perf made it up after the samples. Both passes ask about every record. */
static bool is_in_tail(struct importer *importer, const struct op_perf_decoded *decoded)
{
	importer->past_head |= !decoded->synthesized;
	return decoded->synthesized && importer->past_head;
}

static struct op_error *preview_record(void *argument, const struct op_input *input,
				       const struct op_perf_header *header,
				       const struct op_cursor *body)
{
	(void)input;
	struct importer *importer = argument;
	importer->past_head |= header->type == OP_PERF_RECORD_SAMPLE;
	if (header->type == OP_PERF_RECORD_SAMPLE || header->type >= OP_TOOL_ATTR)
		return NULL;
	const struct op_perf_event *event = event_of(&importer->metadata, header, body);
	struct op_perf_decoded decoded;
	if (op_perf_decode(&event->layout, header, body, importer->scratch, &decoded) !=
		    OP_PERF_DECODED ||
	    decoded.record.kind == OP_RECORD_LEDGER)
		return NULL;
	const bool in_tail = is_in_tail(importer, &decoded);
	if (in_tail && is_kernel_mapping(header->misc, &decoded.record))
		return op_imported_kernel_add(&importer->replay.kernel, &decoded.record.mapping);
	if (in_tail != decoded.synthesized || !adapt_tracking(header->misc, &decoded))
		return NULL;
	return op_tail_note(&importer->tail, &decoded.record, in_tail);
}

static struct op_error *end_preview(void *argument)
{
	struct importer *importer = argument;
	importer->has_tail = true;
	importer->past_head = false;
	return op_tail_begin(&importer->tail, push, importer);
}

/* A record with no time keeps its place in the file. */
static void keep_time(struct importer *importer, struct op_record *record)
{
	if (record->time_ns >= OP_AFTERWARDS_NS && record->kind == OP_RECORD_SAMPLE)
		return;
	if (!record->time_ns || record->time_ns >= OP_AFTERWARDS_NS)
		record->time_ns = importer->last_time_ns;
	importer->last_time_ns = record->time_ns;
}

static struct op_error *take_loss(struct importer *importer, struct op_perf_event *event,
				  uint16_t misc, struct op_perf_decoded *decoded)
{
	struct op_ledger_record *ledger = &decoded->record.ledger;
	ledger->event = ledger->item == OP_LEDGER_LOST_RING
				? (uint32_t)(event - importer->metadata.events.items)
				: event->position;
	if (ledger->item == OP_LEDGER_LOST_HARDWARE && decoded->synthesized) {
		event->lost.total += misc & MISC_FILTERED_BY_BPF ? 0 : ledger->value;
		ledger->value = 0;
	}
	keep_time(importer, &decoded->record);
	return op_replay_push(&importer->replay, &decoded->record);
}

static struct op_error *take_tracking(struct importer *importer, uint16_t misc,
				      struct op_perf_decoded *decoded)
{
	struct op_record *record = &decoded->record;
	if (importer->has_tail && is_in_tail(importer, decoded))
		return NULL;
	if (is_kernel_mapping(misc, record))
		return op_imported_kernel_add(&importer->replay.kernel, &record->mapping);
	if (!adapt_tracking(misc, decoded))
		return NULL;
	keep_time(importer, record);
	if (record->kind == OP_RECORD_MAPPING && importer->metadata.simpleperf.is_recorder)
		op_simpleperf_adapt_mapping(&importer->metadata.simpleperf, decoded);
	if (record->kind == OP_RECORD_MAPPING && !(decoded->protection & PROT_EXEC))
		return op_replay_push(&importer->replay, record);
	OP_TRY(push(importer, record));
	return op_tail_follow(&importer->tail, record, push, importer);
}

/* Each of these two returns whether the record is whole. */

static bool decode_user_chain(struct op_cursor in, struct op_perf_scratch *scratch,
			      struct op_record *record)
{
	record->kind = OP_RECORD_USER_CHAIN;
	record->sample.ip = op_cursor_u64(&in);
	const uint64_t length = op_cursor_u64(&in);
	if (in.failed || length > in.left / sizeof(uint64_t))
		return false;
	for (size_t i = 0; i < length; i++)
		scratch->chain[i] = op_cursor_u64(&in);
	record->sample.chain = scratch->chain;
	record->sample.chain_length = (uint32_t)length;
	return true;
}

static bool decode_ksymbol(struct op_cursor in, struct op_record *record)
{
	record->kind = OP_RECORD_MAPPING;
	record->pid = OP_KERNEL_PID;
	record->mapping.start = op_cursor_u64(&in);
	record->mapping.length = op_cursor_u32(&in);
	op_cursor_u16(&in); /* whether it is BPF */
	const bool is_gone = op_cursor_u16(&in) & KSYMBOL_UNREGISTER;
	record->mapping.path = is_gone ? "" : op_cursor_string(&in);
	return !in.failed;
}

/* A record that op_perf_decode() ignores. */
static struct op_error *take_unusual(struct importer *importer, const struct op_perf_layout *layout,
				     const struct op_perf_header *header, struct op_cursor body)
{
	struct op_perf_decoded decoded;
	struct op_record *record = &decoded.record;
	bool useful = false;
	if (header->type == RECORD_CALLCHAIN_DEFERRED) {
		useful = op_perf_decode_trailer(layout, &body, &decoded) &&
			 decode_user_chain(body, importer->scratch, record);
	} else if (header->type == RECORD_KSYMBOL) {
		useful = op_perf_decode_trailer(layout, &body, &decoded) &&
			 decode_ksymbol(body, record);
	} else if (importer->metadata.simpleperf.traces_off_cpu &&
		   (header->type == RECORD_SWITCH || header->type == RECORD_SWITCH_CPU_WIDE)) {
		useful = op_perf_decode_trailer(layout, &body, &decoded) &&
			 !(header->misc & MISC_SWITCH_OUT);
		record->kind = OP_RECORD_SWITCH_IN;
	} else {
		OP_TRY(op_auxtrace_decode(importer->replay.auxtrace, layout, header, body, record,
					  &useful));
	}
	if (!useful)
		return NULL;
	/* What perf makes up afterwards was there from the start. */
	if (record->time_ns || header->type != RECORD_KSYMBOL)
		keep_time(importer, record);
	if (record->kind == OP_RECORD_TRACE && record->trace.size && !importer->replay.engine)
		OP_TRY(begin(importer));
	return op_replay_push(&importer->replay, record);
}

static struct op_error *take_tool_record(struct importer *importer,
					 const struct op_perf_header *header, struct op_cursor body)
{
	if (header->type == OP_TOOL_FINISHED_ROUND)
		return op_replay_end_round(&importer->replay);
	if (header->type == OP_TOOL_AUXTRACE_INFO)
		return op_auxtrace_describe(importer->replay.auxtrace, body);
	if (header->type == OP_TOOL_AUXTRACE)
		return op_auxtrace_add_piece(importer->replay.auxtrace, body);
	if (header->type == OP_TOOL_ATTR && importer->strays && !importer->metadata.events.count)
		return op_error_suggest(
			op_error_new("it describes its events only after their samples"),
			"with --tail-synthesize or --overwrite, record to a file and not to a "
			"pipe");
	return op_metadata_add_record(&importer->metadata, header, body);
}

static struct op_error *take_record(void *argument, const struct op_input *input,
				    const struct op_perf_header *header,
				    const struct op_cursor *body)
{
	struct importer *importer = argument;
	if (header->type >= OP_TOOL_ATTR)
		return take_tool_record(importer, header, *body);
	if (!importer->replay.engine)
		op_hasher_add(importer->origin, body->at, body->left);

	struct op_perf_event *event = event_of(&importer->metadata, header, body);
	if (!event)
		return header->type == OP_PERF_RECORD_SAMPLE ? take_stray_sample(importer) : NULL;
	struct op_perf_decoded decoded;
	const enum op_perf_outcome outcome =
		op_perf_decode(&event->layout, header, body, importer->scratch, &decoded);
	if (outcome == OP_PERF_MALFORMED)
		return op_input_damaged(input);
	if (header->type == OP_PERF_RECORD_SAMPLE) {
		importer->past_head = true;
		keep_time(importer, &decoded.record);
		if (!importer->replay.engine)
			OP_TRY(begin(importer));
		return op_samples_take(&importer->samples, event, &decoded);
	}

	/* simpleperf's call chains have interpreted Java frames, which point into mapped dex files.
	 */
	if (outcome == OP_PERF_IGNORED && !(importer->metadata.simpleperf.is_recorder &&
					    decoded.record.kind == OP_RECORD_MAPPING))
		return take_unusual(importer, &event->layout, header, *body);
	if (decoded.record.kind == OP_RECORD_LEDGER)
		return take_loss(importer, event, header->misc, &decoded);
	return take_tracking(importer, header->misc, &decoded);
}

static struct op_error *complete_until(void *argument, uint64_t time_ns)
{
	struct importer *importer = argument;
	return op_replay_until(&importer->replay, time_ns);
}

/* perf record --kcore saves the kernel's symbols beside the recording. */
static char *saved_kallsyms(const char *recording)
{
	const char *base = op_text_base_name(recording);
	OP_AUTO_FREE char *path =
		op_text_format("%.*skcore_dir/kallsyms", (int)(base - recording), recording);
	struct stat status;
	return path && !strcmp(base, "data") && !stat(path, &status) && S_ISREG(status.st_mode)
		       ? OP_MOVE(path)
		       : NULL;
}

static struct op_error *no_samples(const struct importer *importer, bool may_be_empty,
				   const struct op_strings *warnings)
{
	if (importer->metadata.is_directory && !importer->metadata.part_count)
		return op_error_suggest(
			op_error_new("perf record --threads put its samples in files data.N, "
				     "which are not beside it"),
			"give the whole directory that perf made");
	if (warnings->count || importer->strays)
		return op_error_new("it is cut short or damaged before its first sample");
	if (may_be_empty)
		return NULL;
	return op_error_suggest(op_error_new("it holds 0 samples"),
				"record for longer, or at a higher frequency");
}

struct op_error *op_perf_data_import(struct op_input *input, const struct op_perf_import *import,
				     struct op_strings *warnings)
{
	OP_LOCAL(importer) importer = {
		.metadata = { .recording.separate = import->separate,
			      .written_wall_ns = input->modified_wall_ns },
		.replay = { .metadata = &importer.metadata,
			    .keep = import->keep,
			    .argument = import->argument,
			    .kernel.saved_kallsyms = saved_kallsyms(input->name) },
		.scratch = malloc(sizeof(struct op_perf_scratch)),
		.origin = op_hasher_new(),
	};
	if (!importer.scratch || !importer.origin)
		return op_error_no_memory();
	importer.samples =
		(struct op_samples){ .replay = &importer.replay, .scratch = importer.scratch };
	const struct op_raw_sink sink = { .self = &importer,
					  .take = take_record,
					  .preview = preview_record,
					  .previewed = end_preview,
					  .time_ns = &importer.last_time_ns,
					  .complete_until = complete_until };
	OP_TRY(op_auxtrace_new(&import->trace, input, &importer.replay, &importer.replay.auxtrace));
	OP_TRY(op_container_read(input, &importer.metadata, &sink, warnings));
	if (importer.replay.engine)
		OP_TRY(op_replay_finish(&importer.replay));
	OP_TRY(op_auxtrace_conclude(importer.replay.auxtrace, importer.samples.count, warnings));
	if (!importer.samples.count && !op_auxtrace_was_of_use(importer.replay.auxtrace))
		return no_samples(&importer, import->may_be_empty, warnings);
	if (importer.strays)
		OP_TRY(op_strings_addf(warnings,
				       "%" PRIu64 " samples of no known event were left out",
				       importer.strays));
	return NULL;
}
