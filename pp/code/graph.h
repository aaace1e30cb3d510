/* The control-flow graph of one function: its basic blocks and the edges between them, built from
 * a listing. The flow estimator spreads counts over it. A call does not end a block.
 *
 * Two nodes hold no code. OP_GRAPH_OUTSIDE is where the function is entered from and left to.
 * OP_GRAPH_UNKNOWN stands between the indirect jumps whose targets are not known and the blocks
 * that nothing else reaches. Padding and data are in no block. */
#pragma once

#include "pp/code/listing.h"

enum {
	OP_GRAPH_OUTSIDE,
	OP_GRAPH_UNKNOWN,
	OP_GRAPH_FIRST_BLOCK,
};

/* Positions in the listing. */
struct op_block {
	uint32_t first;
	uint32_t end;
	uint32_t exit; /* the last instruction, or the branch whose delay slot that is */
};

struct op_edge {
	uint32_t from;
	uint32_t to;
	bool taken; /* not by running on into the next block */
};

/* All zeroes is an empty one. */
struct op_graph {
	OP_VEC(struct op_block) blocks; /* the two nodes, and then by address */
	OP_VEC(struct op_edge) edges;
};

void op_graph_release(struct op_graph *graph);

/* `graph` starts empty, and is released by the caller even after an error. */
OP_MUST_CHECK struct op_error *op_graph_build(const struct op_listing *listing,
					      struct op_graph *graph);

/* Instructions, by their positions in a listing. */
struct op_cases {
	uint32_t *items;
	size_t count;
	size_t capacity;
};

static inline void op_cases_release(struct op_cases *cases)
{
	op_vec_release(cases);
}

/* Replaces the cases with those of the jump of a switch statement, sorted and each once. That is
 * done only where the architecture can recognise the range check before it, which is on x86-64. On
 * Arm the tables lie among the code, where a graph finds the cases without them. There are none
 * unless the check gives the table's length, and every entry leads to an instruction of the
 * listing. */
OP_MUST_CHECK struct op_error *op_switch_cases(const struct op_listing *listing, uint32_t jump,
					       struct op_cases *cases);
