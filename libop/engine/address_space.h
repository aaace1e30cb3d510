/* Keeps an address space (model/mapping.h) up to date. Each mapping holds a reference to its file.
 * The kernel says nothing of munmap, so a new mapping trims or splits those under it. */
#pragma once

#include "libop/engine/mapped_file.h"
#include "libop/model/mapping.h"

void op_space_release(struct op_space *space);

/* Takes its own reference. An empty mapping is ignored. */
OP_MUST_CHECK struct op_error *op_space_map(struct op_space *space, struct op_mapping mapping);

/* `into` is empty. */
OP_MUST_CHECK struct op_error *op_space_copy(struct op_space *into, const struct op_space *from);
