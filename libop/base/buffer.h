/* A growing array of bytes or text, for writing what a cursor reads. All zeroes is an empty one.
 *
 * Running out of memory sets `failed`, which stays set, so a writer appends a whole structure and
 * checks once. Once anything has been appended, a NUL follows the last byte. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/error.h"

struct op_buffer {
	uint8_t *bytes;
	size_t size;
	size_t capacity;
	bool failed;
};

void op_buffer_release(struct op_buffer *buffer);
OP_MUST_CHECK struct op_error *op_buffer_check(const struct op_buffer *buffer);

/* Appends `size` unset bytes and returns them, or NULL. */
uint8_t *op_buffer_extend(struct op_buffer *buffer, size_t size);
void op_buffer_truncate(struct op_buffer *buffer, size_t size);

void op_buffer_append(struct op_buffer *buffer, const void *bytes, size_t size);
OP_PRINTF(2) void op_buffer_printf(struct op_buffer *buffer, const char *format, ...);
void op_buffer_u8(struct op_buffer *buffer, uint8_t value);
void op_buffer_le32(struct op_buffer *buffer, uint32_t value);
void op_buffer_le64(struct op_buffer *buffer, uint64_t value);
void op_buffer_varint(struct op_buffer *buffer, uint64_t value);
void op_buffer_signed_varint(struct op_buffer *buffer, int64_t value);

/* The contents as text, on loan until the next change. Never NULL. */
const char *op_buffer_text(const struct op_buffer *buffer);
