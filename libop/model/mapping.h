/* The executable mappings of one address space, and finding the one that holds an address. The
 * engine keeps them up to date (engine/address_space.h), and the unwinder reads them. */
#pragma once

#include <stdint.h>

#include "libop/base/vec.h"

struct op_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;             /* in the image, of `start` */
	struct op_mapped_file *code; /* the owner's handle; NULL for anonymous memory */
};

/* In order and never overlapping. All zeroes is empty. */
struct op_space {
	OP_VEC(struct op_mapping) mappings;
};

/* The position of the first mapping that ends after the address. */
static inline size_t op_space_position(const struct op_space *space, uint64_t address)
{
	return OP_COUNT_LEADING(at, space->mappings.count,
				space->mappings.items[at].end <= address);
}

/* On loan until the space changes; NULL if nothing is mapped there. */
static inline const struct op_mapping *op_space_find(const struct op_space *space, uint64_t address)
{
	const size_t at = op_space_position(space, address);
	if (at == space->mappings.count || space->mappings.items[at].start > address)
		return NULL;
	return &space->mappings.items[at];
}
