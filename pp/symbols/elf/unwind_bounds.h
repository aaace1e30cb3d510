/* Finds where functions start and end from the unwind tables (.eh_frame and .ARM.exidx), which
 * strip leaves in place. That bounds functions that have no symbol or no size. libdw splits
 * .eh_frame into entries; it has no call to decode an entry's addresses, so we do that. */
#pragma once

#include "pp/symbols/elf/file.h"

/* The functions of a placed file, indexed, by the binary's addresses; none if the file is NULL.
 * .ARM.exidx says only where a function starts, so its entries are empty ranges. Damage ends a
 * table early. The file keeps the result until it is placed again. */
const struct op_ranges *op_unwind_bounds(struct op_elf_file *file);

/* Adds the extent of each FDE of an .eh_frame section that is at `vaddr`. `image` gives the word
 * size and byte order. */
OP_MUST_CHECK struct op_error *op_eh_frame_bounds(const uint8_t *bytes, size_t size, uint64_t vaddr,
						  const struct op_image *image,
						  struct op_ranges *out);
