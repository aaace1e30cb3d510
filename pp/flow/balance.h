/* Estimating the flow through one function's graph from samples. It looks for flows in which as
 * much goes into each block as comes out, and each block's count times its cost is near to its
 * samples. The rounds are limited, so where samples disagree with each other the flows balance only
 * roughly. Fill in each block's samples and cost, and call op_graph_balance().
 *
 * Samples say little about one short block, and a cache miss can make them wrong by a factor of a
 * hundred. But a block runs exactly as often as the others on its path, so together they say much.
 */
#pragma once

#include "pp/code/graph.h"

struct op_block_load {
	double samples;
	double cost;  /* in instructions; 0 for the nodes that hold no code */
	double count; /* the result, in samples an instruction */
};

/* `loads` is by block, and `flows` by edge. */
OP_MUST_CHECK struct op_error *op_graph_balance(const struct op_graph *graph,
						struct op_block_load *loads, double *flows);
