/* Finds where functions start and end from the unwind tables (.eh_frame and .ARM.exidx), which
 * strip leaves in place. That bounds functions that have no symbol or no size. libdw splits
 * .eh_frame into entries; it has no call that decodes an entry's addresses, so that is done here.
 */
#pragma once

#include "pp/symbols/elf/file.h"

/* All zeroes is one that has not been loaded. */
struct op_unwind_bounds {
	bool loaded;
	/* Indexed, by the binary's addresses. Arm's .ARM.exidx says only where a function starts,
	 * so its entries are empty ranges. */
	struct op_ranges functions;
};

void op_unwind_bounds_release(struct op_unwind_bounds *bounds);

/* Reads the tables of a placed file, once. The file may be NULL. Damage ends a table early. */
void op_unwind_bounds_load(struct op_unwind_bounds *bounds, const struct op_elf_file *file);

/* Adds the extent of each FDE of an .eh_frame section that is at `vaddr`. `image` gives the word
 * size and byte order. */
OP_MUST_CHECK struct op_error *op_eh_frame_bounds(const uint8_t *bytes, size_t size, uint64_t vaddr,
						  const struct op_image *image,
						  struct op_ranges *out);
