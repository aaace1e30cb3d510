/* Separates the functions that identical code folding (ICF) merged into one, so that each can be
 * given its own source lines.
 *
 * Each keeps its DIE and its sequence of lines, and all of the sequences start at the one address.
 * gold leaves every DIE at that address too. lld gives all but one a tombstone, so the others
 * borrow the address ranges of that one's inlined calls. */
#pragma once

#include "pp/symbols/dwarf/unit.h"

struct op_icf_function {
	const char *symbol;
	struct op_dwarf_unit unit; /* cut down to this function */
};

struct op_icf_group {
	uint64_t bias; /* the DWARF's address, less the binary's */
	OP_VEC(struct op_icf_function) functions;
};

/* The start of every line sequence in a file, and the functions of the units examined so far. All
 * zeroes is an empty one. */
struct op_icf_index {
	bool read;
	OP_VEC(struct op_sequence_start {
		uint64_t address;
		uint32_t unit;
		uint32_t sequence;
	})
	starts;
	OP_TABLE(struct op_unit_functions {
		uint32_t key; /* the unit */
		OP_VEC(Dwarf_Die) dies;
	})
	functions;
};

void op_icf_index_release(struct op_icf_index *index);

/* Adds the functions that start at an address of the DWARF, if several do. */
OP_MUST_CHECK struct op_error *op_icf_group_find(struct op_icf_index *index,
						 struct op_dwarf_unit *units, size_t unit_count,
						 uint64_t address, struct op_icf_group *group);
