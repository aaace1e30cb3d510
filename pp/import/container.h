/* The perf.data container, as perf 3.x to 6.x and simpleperf write it: a file or a pipe, in either
 * byte order, compressed or not. It fills a catalogue, and hands on the other records. */
#pragma once

#include "pp/import/catalogue.h"
#include "pp/import/input.h"

/* Records that perf makes itself. */
enum op_perf_tool_record {
	OP_TOOL_ATTR = 64,
	OP_TOOL_TRACING_DATA = 66,
	OP_TOOL_BUILD_ID = 67,
	OP_TOOL_FINISHED_ROUND = 68,
	OP_TOOL_AUXTRACE_INFO = 70,
	OP_TOOL_AUXTRACE = 71,
	OP_TOOL_EVENT_UPDATE = 78,
	OP_TOOL_FEATURE = 80,
	OP_TOOL_COMPRESSED = 81,
	OP_TOOL_COMPRESSED2 = 83,
};

/* The body is on loan for the call, or until it reads the input. It may do that after an AUXTRACE
 * record, where the input is at the trace that follows; what it leaves of that is skipped. */
typedef struct op_error *op_raw_record_fn(void *argument, const struct op_perf_header *header,
					  const struct op_cursor *body);

/* Reads to the end. A recording that was cut short gives what it holds, and a sentence in
 * `warnings`; one that is damaged or foreign gives an error. */
OP_MUST_CHECK struct op_error *op_container_read(struct op_input *input,
						 struct op_catalogue *catalogue,
						 op_raw_record_fn *take, void *argument,
						 struct op_strings *warnings);
