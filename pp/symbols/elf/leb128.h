/* DWARF's signed numbers. Its unsigned ones are op_cursor_varint(). */
#pragma once

#include "libop/base/cursor.h"

/* Gives the number in two's complement, ready to be added to an address or a line. */
static inline uint64_t op_cursor_sleb128(struct op_cursor *cursor)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64 && !cursor->failed;) {
		const uint8_t byte = op_cursor_u8(cursor);
		value |= (uint64_t)(byte & 0x7f) << shift;
		shift += 7;
		if (!(byte & 0x80))
			return (byte & 0x40) && shift < 64 ? value | UINT64_MAX << shift : value;
	}
	op_cursor_fail(cursor);
	return 0;
}
