/* Where a binary's functions lie according to its unwind tables, which strip leaves in place. */
#pragma once

#include "libop/base/cursor.h"
#include "pp/symbols/elf/file.h"
#include "pp/symbols/elf/ranges.h"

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

/* Adds the extent of each entry of an .eh_frame section that is at `vaddr`. */
OP_MUST_CHECK struct op_error *op_eh_frame_bounds(struct op_cursor section, uint64_t vaddr,
						  uint8_t word_bytes, struct op_ranges *out);
