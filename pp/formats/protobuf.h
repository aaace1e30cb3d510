/* Appending fields in the wire format of Protocol Buffers: the two types that pprof needs. A nested
 * message is built in a buffer of its own, and then appended as bytes. */
#pragma once

#include "libop/base/buffer.h"

static inline void op_protobuf_number(struct op_buffer *out, unsigned field, uint64_t value)
{
	op_buffer_varint(out, (uint64_t)field << 3);
	op_buffer_varint(out, value);
}

/* A string, a message, or packed numbers. */
static inline void op_protobuf_bytes(struct op_buffer *out, unsigned field,
				     const struct op_buffer *bytes)
{
	op_buffer_varint(out, (uint64_t)field << 3 | 2);
	op_buffer_varint(out, bytes->size);
	op_buffer_append(out, op_buffer_text(bytes), bytes->size);
	out->failed |= bytes->failed;
}
