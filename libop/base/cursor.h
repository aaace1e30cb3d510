/* The one way to read outside bytes: a borrowed range that is checked at every step.
 *
 * Reading past the end gives zeroes and sets `failed`, which stays set, so a parser reads a whole
 * structure and checks once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define OP_HOST_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)

struct op_cursor {
	const uint8_t *at;
	size_t left;
	bool swap; /* the bytes are in the other order from this machine's */
	bool failed;
};

static inline struct op_cursor op_cursor_over(const void *bytes, size_t size, bool big_endian)
{
	return (struct op_cursor){ .at = bytes,
				   .left = size,
				   .swap = big_endian != OP_HOST_BIG_ENDIAN };
}

static inline void op_cursor_fail(struct op_cursor *cursor)
{
	cursor->failed = true;
	cursor->left = 0;
}

/* Steps over `size` bytes and returns them, or NULL if there are fewer. */
static inline const uint8_t *op_cursor_take(struct op_cursor *cursor, uint64_t size)
{
	if (size > cursor->left) {
		op_cursor_fail(cursor);
		return NULL;
	}
	const uint8_t *bytes = cursor->at;
	if (size) {
		cursor->at += size;
		cursor->left -= (size_t)size;
	}
	return bytes;
}

static inline void op_cursor_copy(struct op_cursor *cursor, void *out, size_t size)
{
	const uint8_t *bytes = op_cursor_take(cursor, size);
	if (bytes)
		memcpy(out, bytes, size);
	else
		memset(out, 0, size);
}

static inline uint8_t op_cursor_u8(struct op_cursor *cursor)
{
	uint8_t value;
	op_cursor_copy(cursor, &value, sizeof value);
	return value;
}

static inline uint16_t op_cursor_u16(struct op_cursor *cursor)
{
	uint16_t value;
	op_cursor_copy(cursor, &value, sizeof value);
	return cursor->swap ? __builtin_bswap16(value) : value;
}

static inline uint32_t op_cursor_u32(struct op_cursor *cursor)
{
	uint32_t value;
	op_cursor_copy(cursor, &value, sizeof value);
	return cursor->swap ? __builtin_bswap32(value) : value;
}

static inline uint64_t op_cursor_u64(struct op_cursor *cursor)
{
	uint64_t value;
	op_cursor_copy(cursor, &value, sizeof value);
	return cursor->swap ? __builtin_bswap64(value) : value;
}

/* Unsigned LEB128 of at most 64 bits, and the same after zigzag coding. */
uint64_t op_cursor_long_varint(struct op_cursor *cursor);

static inline uint64_t op_cursor_varint(struct op_cursor *cursor)
{
	if (!cursor->left || cursor->failed || *cursor->at >= 0x80) /* most take one byte */
		return op_cursor_long_varint(cursor);
	cursor->left--;
	return *cursor->at++;
}

int64_t op_cursor_signed_varint(struct op_cursor *cursor);

/* Text that ends in a NUL, which is stepped over; "" on failure. */
const char *op_cursor_string(struct op_cursor *cursor);

/* The next `size` bytes as a cursor of their own; a failed one if there are fewer. */
struct op_cursor op_cursor_split(struct op_cursor *cursor, uint64_t size);
