/* Reads the perf.data container, as perf 3.x to 6.x and simpleperf write it: a file, a pipe or a
 * directory, in either byte order, compressed or not. This is the way in to this folder: it
 * fills the metadata, and gives each raw record to a sink. */
#pragma once

#include "pp/import/file/stream.h"

/* Whoever takes a recording's records. */
struct op_raw_sink {
	void *self;
	op_raw_record_fn *take;

	/* Sees every record before `take` sees any, in a file that may describe its processes after
	 * their samples. Then `previewed` is called. */
	op_raw_record_fn *preview;
	struct op_error *(*previewed)(void *self);

	/* For a directory, whose files mark no rounds: the time of the record last taken, and a
	 * promise that all records up to a time have been. */
	const uint64_t *time_ns;
	struct op_error *(*complete_until)(void *self, uint64_t time_ns);
};

/* Fills the metadata from the header, and reads to the end. A recording that was cut short gives
 * what it holds, and a sentence in `warnings`; one that is damaged or foreign gives an error. */
OP_MUST_CHECK struct op_error *op_container_read(struct op_input *input,
						 struct op_metadata *metadata,
						 const struct op_raw_sink *sink,
						 struct op_strings *warnings);

/* Whether the text is the eight bytes that a recording starts with. */
bool op_perf_is_magic(const char *text);

/* For container.c: reads the files data.N beside that of the main stream, merged roughly by time.
 * There may be none: perf inject keeps the mark of a directory on the single file that it writes.
 */
OP_MUST_CHECK struct op_error *op_parts_read(const struct op_record_stream *main_stream,
					     struct op_metadata *metadata,
					     const struct op_raw_sink *sink,
					     struct op_strings *warnings);
