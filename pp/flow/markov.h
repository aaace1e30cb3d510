/* Random walks through a Markov chain that has a stack, so that a call comes back to where it was
 * made. It knows nothing of code: odds.h builds the chain for a binary. Push the transitions, call
 * op_markov_index(), and read chain->path after each op_markov_walk(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/vec.h"

/* No state: a walk that gets there ends. */
#define OP_NO_STATE UINT32_MAX

struct op_transition {
	uint32_t from;
	uint32_t to;
	uint32_t pushes; /* a state, or OP_NO_STATE */
	bool pops;       /* it goes to `to` only if the stack is empty */
	bool clears;     /* it empties the stack first */
	uint32_t cost;   /* at least 1 */
	double weight;   /* above 0: its odds among the transitions from its state */
};

/* All zeroes is an empty one. Push transitions in any order, and then index them. */
struct op_markov {
	OP_VEC(struct op_transition) transitions;
	struct op_markov_state *states;
	struct op_markov_choice *choices;
	OP_VEC(uint32_t) stack;
	OP_VEC(uint32_t) path; /* the transitions of the latest walk */
};

void op_markov_release(struct op_markov *chain);

/* States are numbered from 0. Call it again after changing weights. */
OP_MUST_CHECK struct op_error *op_markov_index(struct op_markov *chain, size_t state_count);

/* Walks until `length` is spent or there is no way on. Choices are spread evenly rather than drawn
 * at random, so walks are repeatable and add up with little noise. */
OP_MUST_CHECK struct op_error *op_markov_walk(struct op_markov *chain, uint32_t state,
					      uint32_t length);
