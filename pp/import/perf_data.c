#include "pp/import/perf_data.h"

#include <inttypes.h>

#include "pp/import/container.h"
#include "pp/import/naming.h"

enum {
	STACK_DEPTH = 1024
};

struct importer {
	const struct op_input *input;
	struct op_catalogue catalogue;
	struct op_replay replay;
	struct op_perf_scratch *scratch;
	struct op_hasher *origin; /* of every record up to the first sample, which makes the UUID */
	uint64_t last_time_ns;
	uint64_t samples, strays;
};

static void importer_release(struct importer *importer)
{
	op_auxtrace_free(importer->replay.auxtrace);
	op_replay_release(&importer->replay);
	op_catalogue_release(&importer->catalogue);
	op_hasher_free(importer->origin);
	free(importer->scratch);
}

static struct op_error *begin(struct importer *importer)
{
	struct op_recording *recording = &importer->catalogue.recording;
	memcpy(&recording->uuid, op_hasher_digest(importer->origin).bytes, sizeof recording->uuid);
	OP_VEC_EACH(event, &importer->catalogue.events)
		if (event->attr.sample_type & OP_PERF_SAMPLE_CALLCHAIN)
			recording->stack_depth = STACK_DEPTH;
	return op_replay_begin(&importer->replay);
}

/* NULL if the id is nobody's. The records that perf makes up have none, and the first layout. */
static struct op_perf_event *event_of(const struct op_catalogue *catalogue,
				      const struct op_perf_header *header,
				      const struct op_cursor *body)
{
	struct op_perf_event *first = catalogue->events.items;
	if (catalogue->events.count < 2)
		return first;
	/* The usual system-wide recording has one event, and a dummy that only tracks. */
	if (catalogue->events.count == 2 && header->type == OP_PERF_RECORD_SAMPLE &&
	    first[1].attr.type == OP_PERF_TYPE_SOFTWARE && first[1].attr.config == OP_PERF_SW_DUMMY)
		return first;
	const uint64_t id = op_perf_record_id(&first->layout, header, *body);
	const struct op_perf_id *row = op_table_find(&catalogue->ids, &id);
	if (row)
		return first + row->event;
	return id && header->type == OP_PERF_RECORD_SAMPLE ? NULL : first;
}

/* An event joins the session with its first sample, so those that only track make no column. */
static struct op_error *push_sample(struct importer *importer, struct op_perf_event *event,
				    bool is_read, struct op_record *record)
{
	if (event->position == OP_NONE) {
		const struct op_event described =
			op_perf_event_describe(&importer->catalogue, event, is_read);
		OP_TRY(op_replay_add_event(&importer->replay, &described, &event->position));
	}
	importer->samples++;
	record->sample.event = event->position;
	return op_replay_push(&importer->replay, record);
}

/* perf's {a,b}:S. Each counter that has moved makes a sample, with the increase as its period. */
static struct op_error *push_readings(struct importer *importer, const struct op_perf_event *leader,
				      struct op_perf_decoded *decoded)
{
	struct op_catalogue *catalogue = &importer->catalogue;
	struct op_perf_reading reading;
	for (size_t i = 0;
	     op_perf_decode_reading(leader->attr.read_format, decoded->counters, i, &reading);
	     i++) {
		struct op_perf_id *row = op_table_find(&catalogue->ids, &reading.id);
		if (!row)
			continue;
		const uint64_t before = row->last_value;
		row->last_value = reading.value;
		if (reading.value <= before)
			continue;
		decoded->record.sample.period = reading.value - before;
		OP_TRY(push_sample(importer, &catalogue->events.items[row->event], i > 0,
				   &decoded->record));
		decoded->record.sample.branch_count = 0;
	}
	return NULL;
}

static struct op_error *take_sample(struct importer *importer, struct op_perf_event *event,
				    struct op_perf_decoded *decoded)
{
	if (!importer->replay.engine)
		OP_TRY(begin(importer));

	/* With only some kinds of branch, what lies between two of them is not a straight run. */
	const uint64_t kinds = event->attr.branch_sample_type;
	const uint64_t some_kinds = ~UINT64_C(0xf) & ((OP_PERF_BRANCH_CALL_STACK << 3) - 1);
	if ((kinds & some_kinds) && !(kinds & OP_PERF_BRANCH_ANY))
		decoded->record.sample.branch_count = 0;

	if (decoded->counters.left && (event->attr.read_format & OP_PERF_FORMAT_ID))
		return push_readings(importer, event, decoded);
	return push_sample(importer, event, false, &decoded->record);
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

static struct op_error *take_tracking(struct importer *importer, const struct op_perf_event *event,
				      uint16_t misc, bool made_up, struct op_record *record)
{
	const unsigned mode = misc & OP_PERF_MISC_MODE_MASK;
	if (record->kind == OP_RECORD_MAPPING && mode == OP_PERF_MISC_KERNEL)
		return op_imported_kernel_add(&importer->replay.kernel, &record->mapping);
	if (record->kind == OP_RECORD_MAPPING && mode > OP_PERF_MISC_USER)
		return NULL; /* a guest's */
	if (record->kind == OP_RECORD_LEDGER)
		record->ledger.event = event->position;
	/* A process that was already running has mappings of its own, not its parent's. */
	if (record->kind == OP_RECORD_FORK && record->pid != record->parent_pid &&
	    (made_up || (misc & OP_PERF_MISC_FORK_EXEC)))
		record->kind = OP_RECORD_EXEC;
	return op_replay_push(&importer->replay, record);
}

static struct op_error *take_record(void *argument, const struct op_perf_header *header,
				    const struct op_cursor *body)
{
	struct importer *importer = argument;
	if (header->type == OP_TOOL_FINISHED_ROUND)
		return op_replay_end_round(&importer->replay);
	struct op_auxtrace *auxtrace = importer->replay.auxtrace;
	if (header->type == OP_TOOL_AUXTRACE_INFO)
		return op_auxtrace_describe(auxtrace, *body);
	if (header->type == OP_TOOL_AUXTRACE)
		return op_auxtrace_add_piece(auxtrace, *body);
	if (header->type >= OP_TOOL_ATTR)
		return NULL;
	if (!importer->replay.engine)
		op_hasher_add(importer->origin, body->at, body->left);

	struct op_perf_event *event = event_of(&importer->catalogue, header, body);
	if (!event)
		return header->type == OP_PERF_RECORD_SAMPLE ? take_stray_sample(importer) : NULL;
	struct op_perf_decoded decoded;
	const enum op_perf_outcome outcome =
		op_perf_decode(&event->layout, header, body, importer->scratch, &decoded);
	if (outcome == OP_PERF_MALFORMED)
		return op_input_damaged(importer->input);
	bool useful = outcome == OP_PERF_DECODED;
	if (!useful)
		OP_TRY(op_auxtrace_decode(auxtrace, &event->layout, header, *body, &decoded.record,
					  &useful));
	if (!useful)
		return NULL;

	/* A record with no time keeps its place in the file. */
	const bool timeless = !decoded.record.time_ns;
	if (timeless)
		decoded.record.time_ns = importer->last_time_ns;
	importer->last_time_ns = decoded.record.time_ns;
	if (decoded.record.kind == OP_RECORD_SAMPLE)
		return take_sample(importer, event, &decoded);
	if (decoded.record.kind == OP_RECORD_TRACE && decoded.record.trace.size &&
	    !importer->replay.engine)
		OP_TRY(begin(importer));
	return take_tracking(importer, event, header->misc, timeless, &decoded.record);
}

static struct op_error *no_samples(const struct importer *importer,
				   const struct op_strings *warnings)
{
	if (warnings->count || importer->strays)
		return op_error_new("it is cut short or damaged before its first sample");
	return op_error_suggest(op_error_new("it holds 0 samples"),
				"record for longer, or at a higher frequency");
}

struct op_error *op_perf_data_import(struct op_input *input, const struct op_perf_import *import,
				     struct op_strings *warnings)
{
	OP_LOCAL(importer) importer = {
		.input = input,
		.catalogue = { .recording.separate = import->separate,
			       .written_wall_ns = input->modified_wall_ns },
		.replay = { .catalogue = &importer.catalogue,
			    .keep = import->keep,
			    .argument = import->argument },
		.scratch = malloc(sizeof(struct op_perf_scratch)),
		.origin = op_hasher_new(),
	};
	if (!importer.scratch || !importer.origin)
		return op_error_no_memory();
	OP_TRY(op_auxtrace_new(&import->trace, input, &importer.replay, &importer.replay.auxtrace));
	OP_TRY(op_container_read(input, &importer.catalogue, take_record, &importer, warnings));
	if (importer.replay.engine)
		OP_TRY(op_replay_finish(&importer.replay));
	OP_TRY(op_auxtrace_conclude(importer.replay.auxtrace, importer.samples, warnings));
	if (!importer.samples && !op_auxtrace_was_of_use(importer.replay.auxtrace))
		return no_samples(&importer, warnings);
	if (importer.strays)
		OP_TRY(op_strings_addf(warnings,
				       "%" PRIu64 " samples of no known event were left out",
				       importer.strays));
	return NULL;
}
