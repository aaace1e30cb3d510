/* pprof's profile.proto, in gzip. Each message's field numbers are in an enum of its name. */
#define ZLIB_CONST
#include <inttypes.h>
#include <zlib.h>

#include "pp/formats/dictionary.h"
#include "pp/formats/format.h"
#include "pp/profile/functions.h"
#include "pp/profile/messages/preamble.h"

enum profile_field {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME_NANOS = 9,
	PROFILE_DURATION_NANOS = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};
enum value_type_field {
	VALUE_TYPE_NAME = 1,
	VALUE_TYPE_UNIT,
};
enum sample_field {
	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES,
	SAMPLE_LABEL,
};
enum label_field {
	LABEL_KEY = 1,
	LABEL_TEXT,
};
enum mapping_field {
	MAPPING_ID = 1,
	MAPPING_START,
	MAPPING_LIMIT,
	MAPPING_FILE_OFFSET,
	MAPPING_FILE,
	MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS,
	MAPPING_HAS_FILES,
	MAPPING_HAS_LINES,
	MAPPING_HAS_INLINES,
};
enum location_field {
	LOCATION_ID = 1,
	LOCATION_MAPPING,
	LOCATION_ADDRESS,
	LOCATION_LINE,
};
enum line_field {
	LINE_FUNCTION = 1,
	LINE_NUMBER,
};
enum function_field {
	FUNCTION_ID = 1,
	FUNCTION_NAME,
	FUNCTION_SYSTEM_NAME,
	FUNCTION_FILE,
	FUNCTION_START_LINE,
};

/* The two wire types of Protocol Buffers that the format needs. */
static void put_number(struct op_buffer *out, unsigned field, uint64_t value)
{
	op_buffer_varint(out, (uint64_t)field << 3);
	op_buffer_varint(out, value);
}

/* A string, a message, or packed numbers. */
static void put_bytes(struct op_buffer *out, unsigned field, const struct op_buffer *bytes)
{
	op_buffer_varint(out, (uint64_t)field << 3 | 2);
	op_buffer_varint(out, bytes->size);
	op_buffer_append(out, op_buffer_text(bytes), bytes->size);
	out->failed |= bytes->failed;
}

/* What has been written, by a key of its own; its id is its position plus one. */
struct written {
	struct written_key {
		uint64_t first, second;
	} key;
};

typedef OP_TABLE(struct written) written_table;

struct writer {
	struct op_profile *profile;
	struct op_buffer body;
	struct op_dictionary strings;
	written_table mappings, locations, functions;
	struct op_inline_chain chain;
};

static void writer_release(struct writer *writer)
{
	op_buffer_release(&writer->body);
	op_dictionary_release(&writer->strings);
	op_table_release(&writer->mappings);
	op_table_release(&writer->locations);
	op_table_release(&writer->functions);
	op_inline_chain_release(&writer->chain);
}

/* Gives the key's id, and says whether its message is still to be written. */
static bool is_new(struct writer *writer, written_table *table, struct written_key key,
		   uint64_t *id)
{
	const size_t known = table->count;
	const struct written *row = op_table_put(table, &key);
	writer->body.failed |= !row;
	*id = row ? op_table_id(table, row) + 1 : 0;
	return table->count > known;
}

static void put_string(struct writer *writer, struct op_buffer *out, unsigned field,
		       const char *text)
{
	put_number(out, field, op_dictionary_number(&writer->strings, text));
}

/* A binary that was not found is left without names, for a server that knows its build-id. */
static bool is_named(const struct writer *writer, uint32_t image, const struct op_binary *binary)
{
	size_t symbols = 0;
	op_binary_symbols(binary, &symbols);
	const struct op_image *recorded = op_profile_image(writer->profile, image);
	return symbols || recorded->kind != OP_IMAGE_FILE;
}

/* Each segment is mapped where it was linked. What is in none lies in a mapping of everything. */
static uint64_t mapping_id(struct writer *writer, uint32_t image, struct op_binary *binary,
			   uint64_t offset)
{
	const struct op_image *recorded = op_profile_image(writer->profile, image);
	struct op_segment place = { .memory_size = UINT64_MAX };
	size_t count = 0;
	const struct op_segment *segments = op_binary_segments(binary, &count);
	size_t at = 0;
	while (at < count && offset - segments[at].file_offset >= segments[at].file_size)
		at++;
	if (at < count)
		place = segments[at];
	uint64_t id = 0;
	if (!is_new(writer, &writer->mappings, (struct written_key){ image, at }, &id))
		return id;

	char build_id[2 * sizeof recorded->identity.build_id + 1];
	op_text_hex(recorded->identity.build_id, recorded->identity.build_id_size, build_id);
	OP_LOCAL(op_buffer) message = { 0 };
	put_number(&message, MAPPING_ID, id);
	put_number(&message, MAPPING_START, place.vaddr);
	put_number(&message, MAPPING_LIMIT, place.vaddr + place.memory_size);
	put_number(&message, MAPPING_FILE_OFFSET, place.file_offset);
	put_string(writer, &message, MAPPING_FILE,
		   op_profile_image_name(writer->profile, image, true));
	put_string(writer, &message, MAPPING_BUILD_ID, build_id);
	put_number(&message, MAPPING_HAS_FUNCTIONS, is_named(writer, image, binary));
	for (unsigned field = MAPPING_HAS_FILES; field <= MAPPING_HAS_INLINES; field++)
		put_number(&message, field, op_binary_has_source(binary));
	put_bytes(&writer->body, PROFILE_MAPPING, &message);
	return id;
}

static void put_line(struct writer *writer, struct op_buffer *location,
		     const struct op_source_frame *frame)
{
	const uint64_t name = op_dictionary_number(&writer->strings, frame->name);
	const uint64_t file = op_dictionary_number(&writer->strings, frame->position.file);
	uint64_t id = 0;
	if (is_new(writer, &writer->functions,
		   (struct written_key){ name << 32 | file, frame->declaration_line }, &id)) {
		OP_AUTO_FREE char *shown = op_demangle(frame->name, OP_DEMANGLE_NORMAL);
		OP_LOCAL(op_buffer) function = { .failed = !shown };
		put_number(&function, FUNCTION_ID, id);
		put_string(writer, &function, FUNCTION_NAME, shown);
		put_number(&function, FUNCTION_SYSTEM_NAME, name);
		put_number(&function, FUNCTION_FILE, file);
		put_number(&function, FUNCTION_START_LINE, frame->declaration_line);
		put_bytes(&writer->body, PROFILE_FUNCTION, &function);
	}
	OP_LOCAL(op_buffer) line = { 0 };
	put_number(&line, LINE_FUNCTION, id);
	put_number(&line, LINE_NUMBER, frame->position.line);
	put_bytes(location, LOCATION_LINE, &line);
}

/* Innermost first. The real function goes by its symbol, as in reports. */
static struct op_error *put_lines(struct writer *writer, struct op_buffer *location,
				  struct op_binary *binary, struct op_frame_key frame)
{
	uint32_t function = 0;
	OP_TRY(op_profile_function_at(writer->profile, frame.image, frame.offset, &function));
	struct op_source_frame real = { 0 };
	uint64_t vaddr = 0;
	if (op_binary_vaddr(binary, frame.offset, &vaddr)) {
		OP_TRY(op_binary_inline_chain(binary, vaddr, &writer->chain));
		for (size_t i = writer->chain.frames.count; i > 1; i--) {
			struct op_source_frame inlined = writer->chain.frames.items[i - 1];
			inlined.name = inlined.name ? inlined.name : "[unnamed]";
			put_line(writer, location, &inlined);
		}
		if (writer->chain.frames.count)
			real = writer->chain.frames.items[0];
		else
			op_binary_position(binary, vaddr, &real.position);
	}
	real.name = op_profile_function(writer->profile, function)->name;
	put_line(writer, location, &real);
	return NULL;
}

static struct op_error *location_id(struct writer *writer, struct op_frame_key frame, uint64_t *id)
{
	if (!is_new(writer, &writer->locations, (struct written_key){ frame.image, frame.offset },
		    id))
		return NULL;
	struct op_binary *binary = NULL;
	OP_TRY(op_profile_binary(writer->profile, frame.image, &binary));
	OP_LOCAL(op_buffer) location = { 0 };
	put_number(&location, LOCATION_ID, *id);
	put_number(&location, LOCATION_MAPPING,
		   mapping_id(writer, frame.image, binary, frame.offset));
	uint64_t vaddr = 0;
	const bool placed = op_binary_vaddr(binary, frame.offset, &vaddr);
	if (placed)
		put_number(&location, LOCATION_ADDRESS, op_binary_shown_vaddr(binary, vaddr));
	if (!placed || is_named(writer, frame.image, binary))
		OP_TRY(put_lines(writer, &location, binary, frame));
	put_bytes(&writer->body, PROFILE_LOCATION, &location);
	return NULL;
}

static void put_label(struct writer *writer, struct op_buffer *sample, const char *key,
		      const char *text)
{
	if (!text || !*text)
		return;
	OP_LOCAL(op_buffer) label = { 0 };
	put_string(writer, &label, LABEL_KEY, key);
	put_string(writer, &label, LABEL_TEXT, text);
	put_bytes(sample, SAMPLE_LABEL, &label);
}

/* Numbers are written as text, because pprof drops a numeric label of 0. */
static void put_labels(struct writer *writer, struct op_buffer *sample, uint32_t set)
{
	struct op_label label;
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++) {
		if (!op_label_types[key].name ||
		    !op_labels_find(writer->profile->labels, set, key, &label))
			continue;
		char number[24];
		OP_SET_TEXT(number, "%" PRIu64, label.number);
		put_label(writer, sample, op_label_types[key].name,
			  label.text ? label.text : number);
	}
}

static struct op_error *put_sample(struct writer *writer, const struct op_stack *stack)
{
	const struct op_profile *profile = writer->profile;
	OP_LOCAL(op_buffer) locations = { 0 };
	for (uint32_t at = stack->key.leaf; at != OP_NONE;
	     at = profile->frames.items[at].key.parent) {
		uint64_t id = 0;
		OP_TRY(location_id(writer, profile->frames.items[at].key, &id));
		op_buffer_varint(&locations, id);
	}
	OP_LOCAL(op_buffer) values = { 0 };
	for (uint32_t column = 0; column < profile->columns.count; column++) {
		const bool own = column == op_profile_column_of(profile, stack->key.context);
		op_buffer_varint(&values, own ? stack->tally.samples : 0);
		op_buffer_varint(&values, own ? stack->tally.period : 0);
	}
	OP_LOCAL(op_buffer) sample = { 0 };
	put_bytes(&sample, SAMPLE_LOCATIONS, &locations);
	put_bytes(&sample, SAMPLE_VALUES, &values);

	const struct op_profile_context *context = &profile->contexts.items[stack->key.context];
	put_label(writer, &sample, "board", profile->recordings.items[context->recording].hostname);
	put_label(writer, &sample, "application",
		  op_profile_image_name(profile, op_profile_stack_application(profile, stack),
					false));
	put_labels(writer, &sample, context->labels);
	put_bytes(&writer->body, PROFILE_SAMPLE, &sample);
	return NULL;
}

static void put_value_type(struct writer *writer, unsigned field, const char *name,
			   const char *unit)
{
	OP_LOCAL(op_buffer) type = { 0 };
	put_string(writer, &type, VALUE_TYPE_NAME, name);
	put_string(writer, &type, VALUE_TYPE_UNIT, unit);
	put_bytes(&writer->body, field, &type);
}

/* Servers know a CPU profile by the names "samples" and "cpu". */
static void put_column_types(struct writer *writer, const struct op_column *column)
{
	const struct op_profile *profile = writer->profile;
	const struct op_event *event = op_column_event(profile, column);
	const bool alone = profile->columns.count == 1;
	const bool timed = event->unit == OP_UNIT_NANOSECONDS;
	const char *own_name = alone ? event->name : column->title;
	const char *name = alone && timed ? "cpu" : own_name;
	if (alone && column->in_time)
		name = strcmp(event->name, OP_EVENT_NAME_WAIT) ? "wall" : "off_cpu";
	const char *unit = timed ? "nanoseconds" : "count";
	char samples[sizeof column->title + sizeof "_samples"];
	(void)snprintf(samples, sizeof samples, "%s_samples", own_name);
	put_value_type(writer, PROFILE_SAMPLE_TYPE, alone ? "samples" : samples, "count");
	put_value_type(writer, PROFILE_SAMPLE_TYPE, name, unit);
	if (column != profile->columns.items)
		return;
	put_value_type(writer, PROFILE_PERIOD_TYPE, name, unit);
	put_number(&writer->body, PROFILE_PERIOD,
		   column->total.period / OP_MAX(column->total.samples, 1));
	if (column->total.period)
		put_string(writer, &writer->body, PROFILE_DEFAULT_SAMPLE_TYPE, name);
}

/* The time is left out if no board knew it. */
static void put_times(struct writer *writer)
{
	uint64_t earliest_ns = UINT64_MAX;
	uint64_t duration_ns = 0;
	OP_VEC_EACH(span, &writer->profile->spans) {
		duration_ns += span->end_boot_ns - span->start_boot_ns;
		if (span->wall_clock_set)
			earliest_ns = OP_MIN(earliest_ns,
					     span->start_boot_ns + (uint64_t)span->wall_offset_ns);
	}
	if (earliest_ns != UINT64_MAX)
		put_number(&writer->body, PROFILE_TIME_NANOS, earliest_ns);
	put_number(&writer->body, PROFILE_DURATION_NANOS, duration_ns);
}

static struct op_error *gzip(const struct op_buffer *plain, struct op_buffer *out)
{
	enum {
		GZIP_WRAPPER = 16,
		MEMORY_LEVEL = 8
	};
	OP_TRY(op_buffer_check(plain));
	if (plain->size > INT32_MAX)
		return op_error_suggest(op_error_new("the profile is too big for pprof's format"),
					"choose fewer samples, as with --since");
	z_stream stream = { .next_in = plain->bytes, .avail_in = (uInt)plain->size };
	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER,
			 MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		return op_error_no_memory();
	stream.avail_out = (uInt)deflateBound(&stream, stream.avail_in);
	stream.next_out = op_buffer_extend(out, stream.avail_out);
	const bool done = stream.next_out && deflate(&stream, Z_FINISH) == Z_STREAM_END;
	if (done)
		op_buffer_truncate(out, out->size - stream.avail_out);
	deflateEnd(&stream);
	return done ? NULL : op_error_no_memory();
}

struct op_error *op_format_pprof(struct op_profile *profile,
				 const struct op_export_settings *settings, struct op_buffer *out)
{
	(void)settings;
	OP_LOCAL(writer) writer = { .profile = profile };
	op_dictionary_number(&writer.strings, ""); /* must be string 0 */
	OP_VEC_EACH(column, &profile->columns)
		put_column_types(&writer, column);
	put_times(&writer);
	OP_LOCAL(op_strings) comments = { 0 };
	OP_TRY(op_profile_preamble(profile, &comments));
	OP_VEC_EACH(comment, &comments)
		put_string(&writer, &writer.body, PROFILE_COMMENT, *comment);
	OP_VEC_EACH(stack, &profile->stacks)
		OP_TRY(put_sample(&writer, stack));
	OP_VEC_EACH(entry, &writer.strings.entries)
		put_bytes(&writer.body, PROFILE_STRING, &entry->text);
	return writer.strings.failed ? op_error_no_memory() : gzip(&writer.body, out);
}
