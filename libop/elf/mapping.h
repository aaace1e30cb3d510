/* Checks a file's layout against one mapping that was recorded, for images that come from
 * perf.data. The import calls op_elf_keep_mapping(), and the search for files calls
 * op_elf_fits_mapping().
 *
 * perf.data identifies a file only by its build-id, which stays the same when patchelf or BOLT
 * moves the code. Where the code was mapped tells such files apart. */
#pragma once

#include "libop/model/image.h"

/* Stores the mapping in an image that has no segments, and makes its offset and
 * length part of the identity. Give every image of one file the same mapping. */
OP_MUST_CHECK struct op_error *op_elf_keep_mapping(struct op_image *image,
						   struct op_image_mapping mapping);

/* Whether a file with these segments, and this ET_* type, could have been mapped so. *offset_shift
 * is what to add to its file offsets to get those of the file that ran. That can be other than 0
 * only for a program at a fixed address, where the address says which code was mapped. */
bool op_elf_fits_mapping(const struct op_image *file, uint16_t type,
			 struct op_image_mapping mapping, int64_t *offset_shift);
