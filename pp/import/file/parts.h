/* The directory of perf record --threads. Its file `data` has the header and what perf made up.
 * Each of perf's threads copies its rings to a file data.N, which has no header and no rounds. */
#pragma once

#include "pp/import/file/container.h"

/* Reads the files beside that of the main stream, merged roughly by time. There may be none:
 * perf inject keeps the mark of a directory on the single file that it writes. */
OP_MUST_CHECK struct op_error *op_parts_read(const struct op_record_stream *main_stream,
					     struct op_metadata *metadata,
					     const struct op_raw_sink *sink,
					     struct op_strings *warnings);
