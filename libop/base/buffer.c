#include "libop/base/buffer.h"

#include <endian.h>

#include "libop/base/text.h"

void op_buffer_release(struct op_buffer *buffer)
{
	free(buffer->bytes);
	*buffer = (struct op_buffer){ 0 };
}

struct op_error *op_buffer_check(const struct op_buffer *buffer)
{
	return buffer->failed ? op_error_no_memory() : NULL;
}

uint8_t *op_buffer_extend(struct op_buffer *buffer, size_t size)
{
	if (!buffer->failed && buffer->capacity - buffer->size <= size)
		buffer->failed = size == SIZE_MAX || op_vec_grow(&buffer->bytes, &buffer->capacity,
								 buffer->size, size + 1, 1);
	if (buffer->failed)
		return NULL;
	uint8_t *room = buffer->bytes + buffer->size;
	buffer->size += size;
	room[size] = 0;
	return room;
}

void op_buffer_truncate(struct op_buffer *buffer, size_t size)
{
	if (size < buffer->size) {
		buffer->size = size;
		buffer->bytes[size] = 0;
	}
}

void op_buffer_append(struct op_buffer *buffer, const void *bytes, size_t size)
{
	uint8_t *room = op_buffer_extend(buffer, size);
	if (room && size)
		memcpy(room, bytes, size);
}

void op_buffer_printf(struct op_buffer *buffer, const char *format, ...)
{
	OP_AUTO_FREE char *text = OP_FORMAT_ARGUMENTS(format);
	if (text)
		op_buffer_append(buffer, text, strlen(text));
	else
		buffer->failed = true;
}

void op_buffer_u8(struct op_buffer *buffer, uint8_t value)
{
	op_buffer_append(buffer, &value, sizeof value);
}

void op_buffer_le32(struct op_buffer *buffer, uint32_t value)
{
	const uint32_t stored = htole32(value);
	op_buffer_append(buffer, &stored, sizeof stored);
}

void op_buffer_le64(struct op_buffer *buffer, uint64_t value)
{
	const uint64_t stored = htole64(value);
	op_buffer_append(buffer, &stored, sizeof stored);
}

void op_buffer_varint(struct op_buffer *buffer, uint64_t value)
{
	/* Most go straight into room that is there, with the NUL that follows. */
	uint8_t spare[11];
	const bool fits = !buffer->failed && buffer->capacity - buffer->size >= sizeof spare;
	uint8_t *bytes = fits ? buffer->bytes + buffer->size : spare;
	size_t size = 0;
	for (; value >= 0x80; value >>= 7)
		bytes[size++] = (uint8_t)(value | 0x80);
	bytes[size++] = (uint8_t)value;
	bytes[size] = 0;
	if (fits)
		buffer->size += size;
	else
		op_buffer_append(buffer, bytes, size);
}

void op_buffer_signed_varint(struct op_buffer *buffer, int64_t value)
{
	op_buffer_varint(buffer, ((uint64_t)value << 1) ^ (value < 0 ? UINT64_MAX : 0));
}

const char *op_buffer_text(const struct op_buffer *buffer)
{
	return buffer->bytes ? (const char *)buffer->bytes : "";
}
