#include "libop/base/cursor.h"

uint64_t op_cursor_long_varint(struct op_cursor *cursor)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64; shift += 7) {
		const uint8_t byte = op_cursor_u8(cursor);
		if (cursor->failed || (shift == 63 && byte > 1))
			break;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return value;
	}
	op_cursor_fail(cursor);
	return 0;
}

int64_t op_cursor_signed_varint(struct op_cursor *cursor)
{
	const uint64_t zigzag = op_cursor_varint(cursor);
	return (int64_t)((zigzag >> 1) ^ -(zigzag & 1));
}

const char *op_cursor_string(struct op_cursor *cursor)
{
	const uint8_t *end = cursor->left ? memchr(cursor->at, 0, cursor->left) : NULL;
	if (!end) {
		op_cursor_fail(cursor);
		return "";
	}
	return (const char *)op_cursor_take(cursor, (size_t)(end - cursor->at) + 1);
}

struct op_cursor op_cursor_split(struct op_cursor *cursor, uint64_t size)
{
	const uint8_t *bytes = op_cursor_take(cursor, size);
	return (struct op_cursor){ .at = bytes,
				   .left = cursor->failed ? 0 : (size_t)size,
				   .swap = cursor->swap,
				   .failed = cursor->failed };
}
