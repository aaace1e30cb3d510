/* Recovers the segments of an image that was recorded without them, as those from perf.data are.
 * They are taken from the first file that fits the mapping that was recorded. lookup.c calls this
 * for each file that it accepts. */
#pragma once

#include "pp/symbols/search/lookup.h"

/* False, with the reason appended, if the file could not have been mapped as the image was. Any
 * file passes once the segments are known, or if it has no true offsets to give. */
bool op_lookup_fits_mapping(const struct op_lookup *lookup, const struct op_elf_file *file,
			    struct op_buffer *reason);

/* Takes the segments from a file that is about to be used, if they are still wanted. */
OP_MUST_CHECK struct op_error *op_lookup_learn_layout(struct op_lookup *lookup,
						      struct op_elf_file *file);
