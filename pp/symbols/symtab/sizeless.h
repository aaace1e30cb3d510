/* Measures symbols that have no size, as is common in assembly and start-up code.
 *
 * The next symbol is not a safe bound, since strip -x and stripped archives leave functions that
 * have no symbol at all. So such a symbol gets the rest of the unwind entry that it is in or,
 * failing that, the instructions that can be reached from it. */
#pragma once

#include "pp/code/decoder.h"
#include "pp/symbols/elf/unwind_bounds.h"
#include "pp/symbols/symtab/symbol.h"

/* Set the first two members. */
struct op_sizeless {
	struct op_elf_file *code; /* borrowed; or NULL, and then nothing can be measured */
	struct op_target target;

	bool decoder_sought;
	struct op_decoder *decoder;
	uint64_t end_vaddr;   /* of the last symbol that was measured, */
	uint64_t reach_vaddr; /* and the furthest that it branches to past that */
};

void op_sizeless_release(struct op_sizeless *sizeless);

/* Takes a symbol whose size is the most that it could be, and gives the size that is known to be
 * its own, which may be 0. `kinds` are the mapping symbols. Call it in the order of addresses. */
uint64_t op_sizeless_measure(struct op_sizeless *sizeless, const struct op_symbol *symbol,
			     const struct op_ranges *kinds);
