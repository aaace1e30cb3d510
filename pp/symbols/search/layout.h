/* The segments of an image that came without them, as those from perf.data do. They are taken from
 * a file, which must be laid out as the one that ran was. */
#pragma once

#include "pp/symbols/search/lookup.h"

/* False, with the reason appended, if the file could not have been mapped as the image was. Any
 * file passes once the segments are known, or if it has no true offsets to give. */
bool op_lookup_fits_mapping(const struct op_lookup *lookup, const struct op_elf_file *file,
			    struct op_buffer *reason);

/* Takes the segments from a file that is about to be used, if they are still wanted. */
OP_MUST_CHECK struct op_error *op_lookup_learn_layout(struct op_lookup *lookup,
						      struct op_elf_file *file);
