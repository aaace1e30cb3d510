#include "pp/import/file/header.h"

#define MAGIC "PERFILE2"
#define BIG_ENDIAN_MAGIC "2ELIFREP"

enum {
	PIPE_HEADER_BYTES = 16,
	FILE_HEADER_BYTES = 104,
	FEATURE_BITS = 256,
	FEATURE_EARLY_RECORDS = 134
};
enum {
	MOST_SECTION_BYTES = 16 << 20
};

struct section {
	uint64_t offset;
	uint64_t size;
};

struct file_header {
	uint64_t attr_entry_size;
	struct section attrs, data;
	bool features[FEATURE_BITS];
};

static struct section take_section(struct op_cursor *in)
{
	const uint64_t offset = op_cursor_u64(in);
	return (struct section){ offset, op_cursor_u64(in) };
}

static struct op_error *load(const struct op_input *input, struct section section, bool big_endian,
			     struct op_buffer *bytes, struct op_cursor *out)
{
	OP_TRY(op_input_section(input, section.offset, section.size, MOST_SECTION_BYTES, bytes));
	*out = op_cursor_over(bytes->bytes, bytes->size, big_endian);
	return NULL;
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

static struct op_error *read_events(const struct op_input *input, const struct file_header *header,
				    bool big_endian, struct op_metadata *metadata)
{
	if (header->attr_entry_size <= sizeof(struct section) || !header->attrs.size)
		return op_error_new("it describes no event");
	OP_LOCAL(op_buffer) attr_bytes = { 0 };
	OP_LOCAL(op_buffer) id_bytes = { 0 };
	struct op_cursor entries;
	OP_TRY(load(input, header->attrs, big_endian, &attr_bytes, &entries));
	for (uint64_t id_bytes_read = 0; entries.left;) {
		const struct op_cursor attr =
			op_cursor_split(&entries, header->attr_entry_size - sizeof(struct section));
		struct op_cursor ids;
		OP_TRY(load(input, take_section(&entries), big_endian, &id_bytes, &ids));
		id_bytes_read += ids.left;
		if (entries.failed || id_bytes_read > MOST_SECTION_BYTES)
			return op_error_new("its list of events is damaged");
		OP_TRY(op_metadata_add_event(metadata, attr, ids));
	}
	return NULL;
}

/* After the data comes a section for each feature whose bit is set. */
static struct op_error *read_features(const struct op_input *input,
				      const struct file_header *header,
				      struct op_perf_extent *extent, struct op_metadata *metadata)
{
	const bool big_endian = extent->big_endian;
	OP_LOCAL(op_buffer) bytes = { 0 };
	struct section entry = { header->data.offset + header->data.size, sizeof(struct section) };
	for (unsigned feature = 0; feature < FEATURE_BITS; feature++) {
		if (header->features[feature] && op_metadata_wants_feature(feature)) {
			struct op_cursor in;
			OP_TRY(load(input, entry, big_endian, &bytes, &in));
			OP_TRY(load(input, take_section(&in), big_endian, &bytes, &in));
			OP_TRY(op_metadata_add_feature(metadata, feature, in));
		} else if (header->features[feature] && feature == FEATURE_EARLY_RECORDS) {
			struct op_cursor in;
			OP_TRY(load(input, entry, big_endian, &bytes, &in));
			const struct section early = take_section(&in);
			if (early.offset > input->size || early.size > input->size - early.offset)
				return op_error_new("a section lies past its end");
			extent->early_start = early.offset;
			extent->early_end = early.offset + early.size;
		}
		entry.offset += header->features[feature] ? entry.size : 0;
	}
	return NULL;
}

static struct op_error *read_file_header(struct op_input *input, struct op_cursor in,
					 struct op_metadata *metadata,
					 struct op_perf_extent *extent, struct op_strings *warnings)
{
	if (!input->seekable)
		return op_error_suggest(op_error_new("a perf.data file cannot be read from a pipe"),
					"give the file's name, or record with perf record -o -");
	struct file_header header;
	take_file_header(&in, &header);
	if (in.failed || header.data.offset < FILE_HEADER_BYTES ||
	    header.data.offset > input->size || header.data.size > UINT64_MAX / 2)
		return op_error_new("it is cut short or damaged before its first record");
	OP_TRY(read_events(input, &header, extent->big_endian, metadata));

	extent->unfinished = !header.data.size;
	if (header.data.size)
		extent->data_end = header.data.offset + header.data.size;
	if (extent->data_end <= input->size) {
		OP_SCOPED(op_error) err = read_features(input, &header, extent, metadata);
		if (err && err->errnum)
			return OP_MOVE(err);
		if (err)
			OP_TRY(op_strings_addf(warnings,
					       "build-ids and names may be missing, since %s",
					       err->cause));
	}
	metadata->is_directory = header.features[OP_FEATURE_DIRECTORY];
	return op_input_seek(input, header.data.offset);
}

bool op_perf_is_magic(const char *text)
{
	return !strcmp(text, MAGIC) || !strcmp(text, BIG_ENDIAN_MAGIC);
}

struct op_error *op_perf_header_read(struct op_input *input, struct op_metadata *metadata,
				     struct op_perf_extent *out, struct op_strings *warnings)
{
	struct op_cursor in;
	OP_TRY(op_input_peek(input, FILE_HEADER_BYTES, false, &in));
	if (!in.left)
		return op_error_new("it is empty");
	char magic[9] = "";
	op_cursor_copy(&in, magic, 8);
	*out = (struct op_perf_extent){ .big_endian = !strcmp(magic, BIG_ENDIAN_MAGIC),
					.data_end = UINT64_MAX };
	if (!op_perf_is_magic(magic))
		return op_error_suggest(op_error_new("it is not a perf.data file"),
					"give a file from perf record or simpleperf record, or a "
					"session's directory");

	in.swap = out->big_endian != OP_HOST_BIG_ENDIAN;
	if (op_cursor_u64(&in) != PIPE_HEADER_BYTES)
		return read_file_header(input, in, metadata, out, warnings);
	op_input_advance(input, PIPE_HEADER_BYTES);
	return NULL;
}
