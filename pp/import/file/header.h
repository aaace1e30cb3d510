/* Reads the header of a perf.data file, and the sections of events and features that it points
 * to. */
#pragma once

#include "pp/import/file/input.h"
#include "pp/import/file/metadata.h"

struct op_perf_extent {
	bool big_endian;
	uint64_t data_end; /* UINT64_MAX where records go on to the end of the input */
	bool unfinished;   /* the recorder never came back to write the size */

	/* Records that come before all others, but which simpleperf keeps in a feature. */
	uint64_t early_start, early_end;
};

/* Fills the metadata with what a file holds outside its records, and leaves the input at the
 * first record. */
OP_MUST_CHECK struct op_error *op_perf_header_read(struct op_input *input,
						   struct op_metadata *metadata,
						   struct op_perf_extent *out,
						   struct op_strings *warnings);

/* Whether the text is the eight bytes that a recording starts with. */
bool op_perf_is_magic(const char *text);
