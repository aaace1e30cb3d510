#include "pp/import/file/stream.h"

#include <zstd.h>

enum {
	UNPACKED_BYTES = 256 << 10,
	MOST_TRACING_BYTES = 16 << 20
};

void op_record_stream_release(struct op_record_stream *stream)
{
	ZSTD_freeDStream(stream->unpacker);
	op_buffer_release(&stream->unpacked);
}

static struct op_error *hand_on(struct op_record_stream *stream,
				const struct op_perf_header *header, const struct op_cursor *body)
{
	stream->records++;
	return stream->take(stream->argument, stream->input, header, body);
}

/* The size that the next record gives for itself, or 0 if even its header is not all there. */
static size_t stated_size(struct op_cursor ahead)
{
	op_cursor_take(&ahead, offsetof(struct op_perf_header, size));
	const size_t size = op_cursor_u16(&ahead);
	return ahead.failed ? 0 : OP_MAX(size, 1);
}

static struct op_error *take_unpacked(struct op_record_stream *stream)
{
	struct op_buffer *unpacked = &stream->unpacked;
	struct op_cursor in = op_cursor_over(unpacked->bytes, unpacked->size, stream->big_endian);
	for (size_t size; (size = stated_size(in)) && size <= in.left;) {
		struct op_perf_header header;
		struct op_cursor body;
		if (!op_perf_next_record(&in, &header, &body) || header.type == OP_TOOL_AUXTRACE)
			return op_input_damaged(stream->input);
		OP_TRY(hand_on(stream, &header, &body));
	}
	memmove(unpacked->bytes, in.at, in.left);
	op_buffer_truncate(unpacked, in.left);
	return NULL;
}

static struct op_error *unpack(struct op_record_stream *stream, struct op_cursor payload)
{
	if (!stream->unpacker && !(stream->unpacker = ZSTD_createDStream()))
		return op_error_no_memory();
	ZSTD_inBuffer from = { payload.at, payload.left, 0 };
	for (bool more = true; more;) {
		const size_t kept = stream->unpacked.size;
		ZSTD_outBuffer to = { op_buffer_extend(&stream->unpacked, UNPACKED_BYTES),
				      UNPACKED_BYTES, 0 };
		if (!to.dst)
			return op_error_no_memory();
		if (ZSTD_isError(ZSTD_decompressStream(stream->unpacker, &to, &from)))
			return op_input_damaged(stream->input);
		more = from.pos < from.size || to.pos == to.size;
		op_buffer_truncate(&stream->unpacked, kept + to.pos);
		OP_TRY(take_unpacked(stream));
	}
	return NULL;
}

/* Two kinds of record are followed by bytes that their size leaves out. */
static uint64_t trailing_bytes(uint32_t type, struct op_cursor body)
{
	if (type == OP_TOOL_TRACING_DATA)
		return op_cursor_u32(&body);
	return type == OP_TOOL_AUXTRACE ? op_cursor_u64(&body) : 0;
}

static struct op_error *stop(struct op_record_stream *stream, bool between_records)
{
	stream->ended = true;
	stream->cut_short = !between_records || stream->unfinished || stream->unpacked.size;
	return NULL;
}

/* Of a record that is all in the input's window. */
static struct op_error *take_whole(struct op_record_stream *stream,
				   const struct op_perf_header *header, struct op_cursor body)
{
	struct op_input *input = stream->input;
	if (header->type == OP_TOOL_COMPRESSED2)
		body = op_cursor_split(&body, op_cursor_u64(&body));
	if (header->type == OP_TOOL_COMPRESSED || header->type == OP_TOOL_COMPRESSED2)
		OP_TRY(body.failed ? op_input_damaged(input) : unpack(stream, body));
	else if (header->type != OP_TOOL_AUXTRACE && header->type != OP_TOOL_TRACING_DATA)
		OP_TRY(hand_on(stream, header, &body));

	const uint64_t trailing = trailing_bytes(header->type, body);
	op_input_advance(input, header->size);
	if (trailing > stream->end - input->position ||
	    (stream->is_part && header->type == OP_TOOL_AUXTRACE))
		return op_input_damaged(input);
	const uint64_t next = input->position + trailing;
	if (header->type == OP_TOOL_TRACING_DATA) {
		const size_t size = (size_t)OP_MIN(trailing, MOST_TRACING_BYTES);
		OP_TRY(op_input_peek(input, size, stream->big_endian, &body));
		body.left = OP_MIN(body.left, size);
	}
	if (header->type == OP_TOOL_AUXTRACE || header->type == OP_TOOL_TRACING_DATA)
		OP_TRY(hand_on(stream, header, &body));
	if (trailing)
		OP_TRY(op_input_seek(input, next));
	return input->position == next ? NULL : stop(stream, false);
}

/* The short way, for the samples that come next in the input's window. */
static struct op_error *take_samples(struct op_record_stream *stream, uint64_t record_limit)
{
	struct op_input *input = stream->input;
	struct op_cursor in;
	OP_TRY(op_input_peek(input, 0, stream->big_endian, &in));
	in.left = (size_t)OP_MIN(in.left, stream->end - OP_MIN(input->position, stream->end));
	struct op_perf_header header;
	struct op_cursor body;
	while (stream->records < record_limit && op_perf_next_record(&in, &header, &body) &&
	       header.type == OP_PERF_RECORD_SAMPLE) {
		OP_TRY(hand_on(stream, &header, &body));
		op_input_advance(input, header.size);
	}
	return NULL;
}

struct op_error *op_record_stream_read(struct op_record_stream *stream, uint64_t record_limit)
{
	struct op_input *input = stream->input;
	while (!stream->ended && stream->records < record_limit) {
		if (input->position >= stream->end)
			return stop(stream, true);
		struct op_cursor in;
		OP_TRY(op_input_peek(input, sizeof(struct op_perf_header), stream->big_endian,
				     &in));
		const size_t size = stated_size(in);
		OP_TRY(op_input_peek(input, size, stream->big_endian, &in));
		if (!size || size > in.left)
			return stop(stream, !in.left && stream->end == UINT64_MAX);

		struct op_perf_header header;
		struct op_cursor body;
		if (!op_perf_next_record(&in, &header, &body) || !header.type ||
		    size > stream->end - input->position)
			return stream->unfinished ? stop(stream, false) : op_input_damaged(input);
		OP_TRY(take_whole(stream, &header, body));
		if (!stream->ended)
			OP_TRY(take_samples(stream, record_limit));
	}
	return NULL;
}
