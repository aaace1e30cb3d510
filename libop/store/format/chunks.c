#include "libop/store/format/chunks.h"

#include <endian.h>
#include <string.h>

#include "libop/base/digest.h"

size_t op_put_fragment_begin(struct op_buffer *out)
{
	const size_t start = out->size;
	op_buffer_append(out, OP_FORMAT_MAGIC, OP_FORMAT_MAGIC_BYTES);
	op_buffer_le32(out, OP_FORMAT_VERSION);
	op_buffer_le32(out, 0);
	return start;
}

size_t op_put_chunk_begin(struct op_buffer *out, enum op_chunk type)
{
	op_buffer_varint(out, 2 * (uint64_t)type + (type < OP_CHUNK_TIMELINE_FILES));
	return out->size;
}

void op_put_end(struct op_buffer *out, size_t start)
{
	const size_t size = out->size - start;
	op_buffer_varint(out, size);
	if (out->failed)
		return;
	uint8_t prefix[10];
	const size_t prefix_bytes = out->size - start - size;
	memcpy(prefix, out->bytes + start + size, prefix_bytes);
	memmove(out->bytes + start + prefix_bytes, out->bytes + start, size);
	memcpy(out->bytes + start, prefix, prefix_bytes);
}

struct op_error *op_put_fragment_end(struct op_buffer *out, size_t start)
{
	OP_TRY(op_buffer_check(out));
	const size_t size = out->size - start - OP_FORMAT_HEADER_BYTES;
	if (size > OP_MOST_FRAGMENT_BYTES)
		return op_error_new("%zu bytes are too many to store at once", size);
	const uint32_t stored = htole32((uint32_t)size);
	memcpy(out->bytes + start + OP_FORMAT_HEADER_BYTES - sizeof stored, &stored, sizeof stored);
	op_buffer_le64(out, op_checksum_of(out->bytes + start, out->size - start));
	return op_buffer_check(out);
}

struct op_error *op_pad_fragment(struct op_buffer *fragment, size_t bytes)
{
	/* The tag takes one byte, and the size one or two. */
	const size_t framing = bytes < 2 + 0x80 ? 2 : 3;
	if (bytes < framing || (framing == 3 && bytes - framing < 0x80))
		return NULL;
	op_buffer_truncate(fragment, fragment->size - OP_FORMAT_CHECKSUM_BYTES);
	const size_t chunk = op_put_chunk_begin(fragment, OP_CHUNK_PADDING);
	uint8_t *zeroes = op_buffer_extend(fragment, bytes - framing);
	if (zeroes)
		memset(zeroes, 0, bytes - framing);
	op_put_end(fragment, chunk);
	return op_put_fragment_end(fragment, 0);
}

void op_put_text(struct op_buffer *out, const char *text)
{
	op_buffer_append(out, text ? text : "", text ? strlen(text) + 1 : 1);
}

void op_put_optional(struct op_buffer *out, uint32_t value)
{
	op_buffer_varint(out, (uint32_t)(value + 1));
}
