/* Splits one perf.data file or pipe into raw records, from front to back, and unpacks compressed
 * ones. It knows nothing of what the records mean. */
#pragma once

#include "pp/import/file/input.h"
#include "pp/import/file/metadata.h"

/* Records that perf makes itself. */
enum op_perf_tool_record {
	OP_TOOL_ATTR = 64,
	OP_TOOL_TRACING_DATA = 66,
	OP_TOOL_BUILD_ID = 67,
	OP_TOOL_FINISHED_ROUND = 68,
	OP_TOOL_AUXTRACE_INFO = 70,
	OP_TOOL_AUXTRACE = 71,
	OP_TOOL_THREAD_MAP = 73,
	OP_TOOL_EVENT_UPDATE = 78,
	OP_TOOL_FEATURE = 80,
	OP_TOOL_COMPRESSED = 81,
	OP_TOOL_COMPRESSED2 = 83,
};

/* The body is on loan for the call, or until it reads the input. It may do that after an AUXTRACE
 * record, where the input is at the trace that follows; what it leaves of that is skipped.
 * The body of a TRACING_DATA record is the data that follows it. */
typedef struct op_error *op_raw_record_fn(void *argument, const struct op_input *input,
					  const struct op_perf_header *header,
					  const struct op_cursor *body);

struct op_record_stream {
	/* Set these; the rest starts as zeroes. */
	struct op_input *input; /* borrowed, and at the first record */
	uint64_t end;           /* UINT64_MAX where records go on to the end of the input */
	bool big_endian;
	bool unfinished; /* the recorder was killed, so bytes that are no record are the end */
	bool is_part;    /* a file data.N, in which perf never puts trace, so any there is damage */
	op_raw_record_fn *take;
	void *argument;

	uint64_t records; /* handed on so far */
	bool ended;
	bool cut_short; /* it ended inside a record, or before `end` */

	/* All compressed payloads form one zstd stream, and a record can span two of them. */
	struct ZSTD_DCtx_s *unpacker;
	struct op_buffer unpacked;
};

void op_record_stream_release(struct op_record_stream *stream);

/* Reads until `records` has reached the limit, or the stream has ended. */
OP_MUST_CHECK struct op_error *op_record_stream_read(struct op_record_stream *stream,
						     uint64_t record_limit);
