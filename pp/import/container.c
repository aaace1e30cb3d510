#include "pp/import/container.h"

#include <inttypes.h>
#include <zstd.h>

#include "pp/import/header.h"

enum {
	EVENT_UPDATE_NAME = 2,
	UNPACKED_BYTES = 256 << 10
};

struct container {
	struct op_input *input;
	struct op_catalogue *catalogue;
	op_raw_record_fn *take;
	void *argument;
	struct op_perf_extent extent;

	/* All compressed payloads form one stream, and a record can span two of them. */
	ZSTD_DStream *unpacker;
	struct op_buffer unpacked;
};

static struct op_error *take_record(struct container *container,
				    const struct op_perf_header *header, struct op_cursor body)
{
	struct op_catalogue *catalogue = container->catalogue;
	switch (header->type) {
	case OP_TOOL_ATTR: {
		const struct op_cursor attr = op_cursor_split(&body, op_catalogue_attr_size(body));
		return op_catalogue_add_event(catalogue, attr, body);
	}
	case OP_TOOL_FEATURE: {
		const uint64_t feature = op_cursor_u64(&body);
		return op_catalogue_add_feature(catalogue, feature, body);
	}
	case OP_TOOL_EVENT_UPDATE: {
		const bool is_name = op_cursor_u64(&body) == EVENT_UPDATE_NAME;
		const uint64_t id = op_cursor_u64(&body);
		return is_name ? op_catalogue_name_event(catalogue, id, op_cursor_string(&body))
			       : NULL;
	}
	case OP_TOOL_BUILD_ID:
		return op_catalogue_add_build_id(catalogue, header->misc, body);
	default:
		return container->take(container->argument, header, &body);
	}
}

/* The size that the next record gives for itself, or 0 if even its header is not all there. */
static size_t stated_size(struct op_cursor ahead)
{
	op_cursor_take(&ahead, offsetof(struct op_perf_header, size));
	const size_t size = op_cursor_u16(&ahead);
	return ahead.failed ? 0 : OP_MAX(size, 1);
}

static struct op_error *take_unpacked(struct container *container)
{
	struct op_buffer *unpacked = &container->unpacked;
	struct op_cursor in =
		op_cursor_over(unpacked->bytes, unpacked->size, container->extent.big_endian);
	for (size_t size; (size = stated_size(in)) && size <= in.left;) {
		struct op_perf_header header;
		struct op_cursor body;
		if (!op_perf_next_record(&in, &header, &body))
			return op_input_damaged(container->input);
		OP_TRY(header.type == OP_TOOL_AUXTRACE ? op_input_damaged(container->input)
						       : take_record(container, &header, body));
	}
	memmove(unpacked->bytes, in.at, in.left);
	op_buffer_truncate(unpacked, in.left);
	return NULL;
}

static struct op_error *unpack(struct container *container, struct op_cursor payload)
{
	if (!container->unpacker && !(container->unpacker = ZSTD_createDStream()))
		return op_error_no_memory();
	ZSTD_inBuffer from = { payload.at, payload.left, 0 };
	for (bool more = true; more;) {
		const size_t kept = container->unpacked.size;
		ZSTD_outBuffer to = { op_buffer_extend(&container->unpacked, UNPACKED_BYTES),
				      UNPACKED_BYTES, 0 };
		if (!to.dst)
			return op_error_no_memory();
		if (ZSTD_isError(ZSTD_decompressStream(container->unpacker, &to, &from)))
			return op_input_damaged(container->input);
		more = from.pos < from.size || to.pos == to.size;
		op_buffer_truncate(&container->unpacked, kept + to.pos);
		OP_TRY(take_unpacked(container));
	}
	return NULL;
}

static void container_release(struct container *container)
{
	ZSTD_freeDStream(container->unpacker);
	op_buffer_release(&container->unpacked);
}

/* Two kinds of record are followed by bytes that their size leaves out. */
static uint64_t trailing_bytes(uint32_t type, struct op_cursor body)
{
	if (type == OP_TOOL_TRACING_DATA)
		return op_cursor_u32(&body);
	return type == OP_TOOL_AUXTRACE ? op_cursor_u64(&body) : 0;
}

/* Sets *whole if it stopped between two records. */
static struct op_error *read_records(struct container *container, bool *whole)
{
	struct op_input *input = container->input;
	const struct op_perf_extent *extent = &container->extent;
	while (input->position < extent->data_end) {
		struct op_cursor in;
		OP_TRY(op_input_peek(input, sizeof(struct op_perf_header), extent->big_endian,
				     &in));
		const size_t size = stated_size(in);
		OP_TRY(op_input_peek(input, size, extent->big_endian, &in));
		if (!size || size > in.left) {
			*whole = !in.left && extent->data_end == UINT64_MAX;
			return NULL;
		}

		struct op_perf_header header;
		struct op_cursor body;
		if (!op_perf_next_record(&in, &header, &body) || !header.type ||
		    size > extent->data_end - input->position)
			return op_input_damaged(container->input);
		if (header.type == OP_TOOL_COMPRESSED2)
			body = op_cursor_split(&body, op_cursor_u64(&body));
		if (header.type == OP_TOOL_COMPRESSED || header.type == OP_TOOL_COMPRESSED2)
			OP_TRY(body.failed ? op_input_damaged(container->input)
					   : unpack(container, body));
		else if (header.type != OP_TOOL_AUXTRACE)
			OP_TRY(take_record(container, &header, body));

		const uint64_t trailing = trailing_bytes(header.type, body);
		op_input_advance(input, size);
		if (trailing > extent->data_end - input->position)
			return op_input_damaged(container->input);
		const uint64_t next = input->position + trailing;
		if (header.type == OP_TOOL_AUXTRACE)
			OP_TRY(take_record(container, &header, body));
		if (trailing)
			OP_TRY(op_input_seek(input, next));
		if (input->position != next)
			return NULL;
	}
	*whole = true;
	return NULL;
}

static struct op_error *read_early_records(struct container *container)
{
	struct op_input *input = container->input;
	const uint64_t data_start = input->position;
	const uint64_t data_end = container->extent.data_end;
	container->extent.data_end = container->extent.early_end;
	OP_TRY(op_input_seek(input, container->extent.early_start));
	bool whole = false;
	OP_TRY(read_records(container, &whole));
	if (!whole)
		return op_input_damaged(input);
	container->extent.data_end = data_end;
	return op_input_seek(input, data_start);
}

struct op_error *op_container_read(struct op_input *input, struct op_catalogue *catalogue,
				   op_raw_record_fn *take, void *argument,
				   struct op_strings *warnings)
{
	OP_LOCAL(container) container = { input, catalogue, take, argument, { 0 }, NULL, { 0 } };
	OP_TRY(op_perf_header_read(input, catalogue, &container.extent, warnings));
	if (container.extent.early_end)
		OP_TRY(read_early_records(&container));
	bool whole = false;
	OP_TRY(read_records(&container, &whole));
	if (whole && !container.extent.unfinished && !container.unpacked.size)
		return NULL;
	return op_strings_addf(warnings,
			       "it is cut short at byte %" PRIu64 ": the samples before "
			       "that were imported",
			       input->position);
}
