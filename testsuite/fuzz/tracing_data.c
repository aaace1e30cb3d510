/* perf.data's tracing data, and the formats of tracepoints in it. The input also serves as a
 * sample's raw data, of every length. */
#include <stdlib.h>

#include "libop/perf/record.h"
#include "pp/import/file/tracing_data.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct op_sched_formats formats = { 0 };
	op_tracing_data_read(op_cursor_over(bytes, size, false), &formats);
	for (size_t left = 0; left <= size && left < 128; left++) {
		const struct op_cursor raw = op_cursor_over(bytes + size - left, left, size & 1);
		for (enum op_traced_event which = 0; which < OP_TRACEPOINT_COUNT; which++) {
			const struct op_sched_format *format = &formats.of[which];
			if (!format->exists)
				continue;
			op_trace_field_read(format->flags, raw);
			op_trace_field_read(format->own_tid, raw);
			op_trace_field_read(format->other_tid, raw);
			const uint16_t state = op_sched_formats_state(
				&formats, op_trace_field_read(format->state, raw));
			if ((state & OP_SCHED_RUNNABLE) && state != OP_SCHED_RUNNABLE)
				abort();
		}
	}
	return 0;
}
