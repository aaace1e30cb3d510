/* Go's runtime moves to another stack in a few functions of assembly. Their tables do not say so,
 * and lead to whatever an earlier call left on the new stack. */
#pragma once

#include <libelf.h>
#include <stdint.h>

#include "libop/base/vec.h"

struct op_vaddr_range {
	uint64_t start, end;
};

struct op_vaddr_ranges {
	struct op_vaddr_range *items;
	size_t count;
	size_t capacity;
};

/* Appends those functions of a symbol table. */
OP_MUST_CHECK struct op_error *op_go_find_stack_switches(Elf *elf, Elf_Scn *symbols,
							 struct op_vaddr_ranges *ranges);
