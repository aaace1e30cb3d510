/* The executable mappings of one address space, in order and never overlapping. The kernel says
 * nothing of munmap, so a new mapping trims or splits those under it. All zeroes is empty. */
#pragma once

#include "libop/engine/mapped_file.h"

struct op_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;             /* in the image, of `start` */
	struct op_mapped_file *code; /* a reference; NULL for anonymous memory */
};

struct op_space {
	OP_VEC(struct op_mapping) mappings;
};

void op_space_release(struct op_space *space);

/* Takes its own reference. An empty mapping is ignored. */
OP_MUST_CHECK struct op_error *op_space_map(struct op_space *space, struct op_mapping mapping);

/* `into` is empty. */
OP_MUST_CHECK struct op_error *op_space_copy(struct op_space *into, const struct op_space *from);

/* On loan until the space changes; NULL if nothing is mapped there. */
const struct op_mapping *op_space_find(const struct op_space *space, uint64_t address);
