#include "pp/import/file/container.h"

#include <inttypes.h>

#include "libop/base/file.h"

#define MAGIC "PERFILE2"
#define BIG_ENDIAN_MAGIC "2ELIFREP"

enum {
	PIPE_HEADER_BYTES = 16,
	FILE_HEADER_BYTES = 104,
	FEATURE_BITS = 256,
	FEATURE_EARLY_RECORDS = 134,

	MOST_SECTION_BYTES = 16 << 20,
	SCAN_BATCH_RECORDS = 1024,
	MOST_FIRST_ROUND_RECORDS = 2 << 20
};

struct section {
	uint64_t offset;
	uint64_t size;
};

struct file_header {
	uint64_t attr_entry_size;
	struct section attrs, data;
	bool features[FEATURE_BITS];
	struct section early; /* records that come first, but which simpleperf keeps in a feature */
};

static struct section take_section(struct op_cursor *in)
{
	const uint64_t offset = op_cursor_u64(in);
	return (struct section){ offset, op_cursor_u64(in) };
}

static struct op_error *check_bounds(const struct op_input *input, struct section section)
{
	if (section.offset > input->size || section.size > input->size - section.offset)
		return op_error_new("a section lies past its end");
	return NULL;
}

/* Replaces `bytes` with the section, and leaves the stream's position alone. */
static struct op_error *load(const struct op_record_stream *stream, struct section section,
			     struct op_buffer *bytes, struct op_cursor *out)
{
	OP_TRY(check_bounds(stream->input, section));
	if (section.size > MOST_SECTION_BYTES)
		return op_error_new("a section is larger than %d bytes", MOST_SECTION_BYTES);
	op_buffer_truncate(bytes, 0);
	if (!op_buffer_extend(bytes, (size_t)section.size))
		return op_error_no_memory();
	*out = op_cursor_over(bytes->bytes, bytes->size, stream->big_endian);
	return op_file_pread(stream->input->fd, "it", section.offset, bytes->bytes, bytes->size);
}

static void take_feature_bits(struct op_cursor in, unsigned word_bits, bool *features)
{
	for (unsigned first = 0; first < FEATURE_BITS; first += word_bits) {
		const uint64_t word = word_bits == 64 ? op_cursor_u64(&in) : op_cursor_u32(&in);
		for (unsigned bit = 0; bit < word_bits; bit++)
			features[first + bit] = word >> bit & 1;
	}
}

static void take_file_header(struct op_cursor *in, struct file_header *header)
{
	header->attr_entry_size = op_cursor_u64(in);
	header->attrs = take_section(in);
	header->data = take_section(in);
	take_section(in);

	/* The bitmap is of the writer's longs, whose size is not stated. perf always has a
	 * hostname. */
	const struct op_cursor bitmap = op_cursor_split(in, FEATURE_BITS / 8);
	take_feature_bits(bitmap, 64, header->features);
	if (!header->features[OP_FEATURE_HOSTNAME])
		take_feature_bits(bitmap, 32, header->features);
}

static struct op_error *read_events(const struct op_record_stream *stream,
				    const struct file_header *header, struct op_metadata *metadata)
{
	if (header->attr_entry_size <= sizeof(struct section) || !header->attrs.size)
		return op_error_new("it describes no event");
	OP_LOCAL(op_buffer) attr_bytes = { 0 };
	OP_LOCAL(op_buffer) id_bytes = { 0 };
	struct op_cursor entries;
	OP_TRY(load(stream, header->attrs, &attr_bytes, &entries));
	for (uint64_t id_bytes_read = 0; entries.left;) {
		const struct op_cursor attr =
			op_cursor_split(&entries, header->attr_entry_size - sizeof(struct section));
		struct op_cursor ids;
		OP_TRY(load(stream, take_section(&entries), &id_bytes, &ids));
		id_bytes_read += ids.left;
		if (entries.failed || id_bytes_read > MOST_SECTION_BYTES)
			return op_error_new("its list of events is damaged");
		OP_TRY(op_metadata_add_event(metadata, attr, ids));
	}
	return NULL;
}

/* After the data comes a section for each feature whose bit is set. */
static struct op_error *read_features(const struct op_record_stream *stream,
				      struct file_header *header, struct op_metadata *metadata)
{
	OP_LOCAL(op_buffer) bytes = { 0 };
	struct section entry = { header->data.offset + header->data.size, sizeof(struct section) };
	for (unsigned feature = 0; feature < FEATURE_BITS; feature++) {
		struct op_cursor in;
		if (header->features[feature] && op_metadata_wants_feature(feature)) {
			OP_TRY(load(stream, entry, &bytes, &in));
			OP_TRY(load(stream, take_section(&in), &bytes, &in));
			OP_TRY(op_metadata_add_feature(metadata, feature, in));
		} else if (header->features[feature] && feature == FEATURE_EARLY_RECORDS) {
			OP_TRY(load(stream, entry, &bytes, &in));
			const struct section early = take_section(&in);
			OP_TRY(check_bounds(stream->input, early));
			header->early = early;
		}
		entry.offset += header->features[feature] ? entry.size : 0;
	}
	return NULL;
}

/* `like` is the main stream, not yet read. */
static struct op_error *read_early_records(const struct op_record_stream *like,
					   struct section early)
{
	OP_LOCAL(op_record_stream) stream = *like;
	stream.end = early.offset + early.size;
	OP_TRY(op_input_seek(like->input, early.offset));
	OP_TRY(op_record_stream_read(&stream, UINT64_MAX));
	return stream.cut_short ? op_input_damaged(like->input) : NULL;
}

static struct op_error *read_file_header(struct op_record_stream *stream, struct op_cursor in,
					 struct op_metadata *metadata, struct op_strings *warnings)
{
	struct op_input *input = stream->input;
	if (!input->seekable)
		return op_error_suggest(op_error_new("a perf.data file cannot be read from a pipe"),
					"give the file's name, or record with perf record -o -");
	struct file_header header = { 0 };
	take_file_header(&in, &header);
	if (in.failed || header.data.offset < FILE_HEADER_BYTES ||
	    header.data.offset > input->size || header.data.size > UINT64_MAX / 2)
		return op_error_new("it is cut short or damaged before its first record");
	OP_TRY(read_events(stream, &header, metadata));

	stream->unfinished = !header.data.size;
	if (header.data.size)
		stream->end = header.data.offset + header.data.size;
	if (stream->end <= input->size) {
		OP_SCOPED(op_error) err = read_features(stream, &header, metadata);
		if (err && err->errnum)
			return OP_MOVE(err);
		if (err)
			OP_TRY(op_strings_addf(warnings,
					       "build-ids and names may be missing, since %s",
					       err->cause));
	}
	metadata->is_directory = header.features[OP_FEATURE_DIRECTORY];
	if (header.early.offset + header.early.size)
		OP_TRY(read_early_records(stream, header.early));
	return op_input_seek(input, header.data.offset);
}

bool op_perf_is_magic(const char *text)
{
	return !strcmp(text, MAGIC) || !strcmp(text, BIG_ENDIAN_MAGIC);
}

/* Reads what lies outside the records, and sets the stream up at the first of them. */
static struct op_error *read_header(struct op_record_stream *stream, struct op_metadata *metadata,
				    struct op_strings *warnings)
{
	struct op_cursor in;
	OP_TRY(op_input_peek(stream->input, FILE_HEADER_BYTES, false, &in));
	if (!in.left)
		return op_error_new("it is empty");
	char magic[9] = "";
	op_cursor_copy(&in, magic, 8);
	stream->big_endian = !strcmp(magic, BIG_ENDIAN_MAGIC);
	if (!op_perf_is_magic(magic))
		return op_error_suggest(op_error_new("it is not a perf.data file"),
					"give a file from perf record or simpleperf record, or a "
					"session's directory");

	in.swap = stream->big_endian != OP_HOST_BIG_ENDIAN;
	if (op_cursor_u64(&in) != PIPE_HEADER_BYTES)
		return read_file_header(stream, in, metadata, warnings);
	op_input_advance(stream->input, PIPE_HEADER_BYTES);
	return NULL;
}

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

/* Shows the sink every record, and goes back. `like` is as for look_for_rounds(). */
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

struct op_error *op_container_read(struct op_input *input, struct op_metadata *metadata,
				   const struct op_raw_sink *sink, struct op_strings *warnings)
{
	OP_LOCAL(op_record_stream) stream = {
		.input = input, .end = UINT64_MAX, .take = sink->take, .argument = sink->self
	};
	OP_TRY(read_header(&stream, metadata, warnings));

	if (metadata->simpleperf.is_recorder)
		metadata->rounds = OP_ROUNDS_NONE;
	else if (input->seekable)
		OP_TRY(look_for_rounds(&stream, &metadata->rounds));

	struct op_cursor first;
	OP_TRY(op_input_peek(input, sizeof(struct op_perf_header), stream.big_endian, &first));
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
