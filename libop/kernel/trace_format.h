/* A tracepoint's `format` file, which says where its fields are in a sample's raw data. They move
 * between kernel versions and configurations. Any text and any data are safe to pass. */
#pragma once

#include <stdbool.h>

#include "libop/base/cursor.h"

struct op_trace_field {
	uint16_t offset;
	uint16_t size; /* 1, 2, 4 or 8 */
};

/* The tracepoint's number, for perf_event_open() and in its field common_type. */
bool op_trace_format_id(const char *format, uint64_t *out);

/* False if there is no such field, or it is not a number. */
bool op_trace_format_field(const char *format, const char *name, struct op_trace_field *out);

/* Without its sign; 0 if the data is too short. */
static inline uint64_t op_trace_field_read(struct op_trace_field field, struct op_cursor raw)
{
	op_cursor_take(&raw, field.offset);
	switch (field.size) {
	case 1:
		return op_cursor_u8(&raw);
	case 2:
		return op_cursor_u16(&raw);
	case 4:
		return op_cursor_u32(&raw);
	default:
		return op_cursor_u64(&raw);
	}
}
