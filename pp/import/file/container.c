#include "pp/import/file/container.h"

#include <inttypes.h>

#include "pp/import/file/header.h"

enum {
	SCAN_BATCH_RECORDS = 1024,
	MOST_FIRST_ROUND_RECORDS = 2 << 20
};

static struct op_error *spot_round(void *argument, const struct op_input *input,
				   const struct op_perf_header *header,
				   const struct op_cursor *body)
{
	(void)input, (void)body;
	if (header->type == OP_TOOL_FINISHED_ROUND)
		*(enum op_rounds *)argument = OP_ROUNDS_MARKED;
	return NULL;
}

/* `like` is the main stream, not yet read. Damage is left for that to report. */
static struct op_error *look_for_rounds(const struct op_record_stream *like, enum op_rounds *rounds)
{
	const uint64_t start = like->input->position;
	OP_LOCAL(op_record_stream) stream = *like;
	stream.take = spot_round;
	stream.argument = rounds;
	*rounds = OP_ROUNDS_NONE;
	OP_SCOPED(op_error) err = NULL;
	while (!err && *rounds == OP_ROUNDS_NONE && !stream.ended &&
	       stream.records < MOST_FIRST_ROUND_RECORDS)
		err = op_record_stream_read(&stream, stream.records + SCAN_BATCH_RECORDS);
	return op_input_seek(like->input, start);
}

/* perf starts with what it has to say itself, such as the kernel's mapping or its list of threads.
 * With --tail-synthesize or --overwrite, the first record comes from a ring. */
static bool is_from_a_ring(struct op_cursor first)
{
	const uint32_t type = op_cursor_u32(&first);
	const unsigned mode = op_cursor_u16(&first) & OP_PERF_MISC_MODE_MASK;
	if (type == OP_PERF_RECORD_MMAP || type == OP_PERF_RECORD_MMAP2)
		return mode != OP_PERF_MISC_KERNEL;
	return !first.failed && (type < OP_TOOL_ATTR || type == OP_TOOL_FINISHED_ROUND ||
				 type == OP_TOOL_COMPRESSED || type == OP_TOOL_COMPRESSED2);
}

/* `like` is as for look_for_rounds(). */
static struct op_error *preview(const struct op_record_stream *like, const struct op_raw_sink *sink)
{
	const uint64_t start = like->input->position;
	OP_LOCAL(op_record_stream) stream = *like;
	stream.take = sink->preview;
	OP_SCOPED(op_error) err = op_record_stream_read(&stream, UINT64_MAX);
	if (err && err->errnum)
		return OP_MOVE(err);
	OP_TRY(sink->previewed(sink->self));
	return op_input_seek(like->input, start);
}

static struct op_error *read_early_records(const struct op_record_stream *like,
					   const struct op_perf_extent *extent)
{
	const uint64_t start = like->input->position;
	OP_LOCAL(op_record_stream) stream = *like;
	stream.end = extent->early_end;
	OP_TRY(op_input_seek(like->input, extent->early_start));
	OP_TRY(op_record_stream_read(&stream, UINT64_MAX));
	return stream.cut_short ? op_input_damaged(like->input) : op_input_seek(like->input, start);
}

struct op_error *op_container_read(struct op_input *input, struct op_metadata *metadata,
				   const struct op_raw_sink *sink, struct op_strings *warnings)
{
	struct op_perf_extent extent;
	OP_TRY(op_perf_header_read(input, metadata, &extent, warnings));
	OP_LOCAL(op_record_stream) stream = { .input = input,
					      .end = extent.data_end,
					      .big_endian = extent.big_endian,
					      .unfinished = extent.unfinished,
					      .take = sink->take,
					      .argument = sink->self };
	if (extent.early_end)
		OP_TRY(read_early_records(&stream, &extent));

	if (metadata->simpleperf.is_recorder)
		metadata->rounds = OP_ROUNDS_NONE;
	else if (input->seekable)
		OP_TRY(look_for_rounds(&stream, &metadata->rounds));

	struct op_cursor first;
	OP_TRY(op_input_peek(input, sizeof(struct op_perf_header), extent.big_endian, &first));
	if (metadata->events.count && !metadata->simpleperf.is_recorder && is_from_a_ring(first))
		OP_TRY(preview(&stream, sink));

	OP_TRY(op_record_stream_read(&stream, UINT64_MAX));
	metadata->is_cut_short = stream.cut_short;
	if (metadata->is_directory)
		OP_TRY(op_parts_read(&stream, metadata, sink, warnings));
	if (!stream.cut_short)
		return NULL;
	if (metadata->part_count)
		return op_strings_add(warnings, "it is cut short: the samples that its files hold "
						"were imported");
	return op_strings_addf(warnings,
			       "it is cut short at byte %" PRIu64 ": the samples before "
			       "that were imported",
			       input->position);
}
