/* A binary's code as a Markov chain, for correcting bursts: op_odds_build() makes it, and
 * op_odds_fit() walks it. The states are branch instructions. The odds of each way out of one come
 * from the branch records, or from the samples where there are no records. Where there are neither,
 * the chain has only what must happen: code runs on, and a call returns. */
#pragma once

#include "pp/flow/execution.h"
#include "pp/flow/markov.h"

/* The states that walks start from. */
enum {
	OP_STATE_SAMPLED,  /* leads to where samples fell */
	OP_STATE_RECORDED, /* to where the records say that time went */
	OP_STATE_OUTSIDE,  /* to where other binaries call or jump into this one */
};

struct op_odds_state {
	struct op_code_state_key {
		uint64_t vaddr;
		uint64_t kind;
	} key;
	uint32_t not_taken; /* of a conditional branch: the transition, or OP_NONE */

	/* Likewise, of one that no record has and that has a side with no estimate either: a
	 * transition with hardly any odds, which leaves the routine in place of that side. */
	uint32_t escape;

	double total; /* of the counts of its moves, once those are final */
};

/* A move is what a transition of the chain means in the code. */
struct op_move {
	uint64_t from;  /* OP_OUTSIDE for a return, and for an entry from another binary */
	uint64_t to;    /* OP_OUTSIDE if it is no taken branch, or its target is not known */
	uint32_t first; /* the state of the first branch from `to` on, or OP_NO_STATE */
	bool of_branch; /* its state is a branch instruction, */
	double counted; /* which went this way so often, by the evidence */
	double records; /* about how many of those were seen, rather than scaled up or estimated */
	bool follows_access; /* of a start from samples: they may be of a wait for memory */
	double count;        /* the result of fitting */
};

/* All zeroes is an empty one. */
struct op_odds {
	struct op_markov chain;                /* not yet indexed */
	OP_TABLE(struct op_odds_state) states; /* by their numbers in the chain */
	OP_VEC(struct op_move) moves;          /* by transition */
	double samples;                        /* that OP_STATE_SAMPLED stands for */
	double entries;                        /* that OP_STATE_OUTSIDE does */
	double cost;                           /* of all the moves that were counted */
};

void op_odds_release(struct op_odds *odds);

/* The execution has a decoder, and is counted and has its gaps filled. It gains the routines that
 * must have run although nothing saw them. */
OP_MUST_CHECK struct op_error *op_odds_build(struct op_execution *execution,
					     const struct op_evidence *evidence,
					     struct op_odds *odds);

/* Fits the chain's weights to the samples, and sets each move's `count`, on the scale of the
 * evidence. Those are multiples of *visit_count. `unnoticed` is as in struct op_execution. */
OP_MUST_CHECK struct op_error *op_odds_fit(struct op_odds *odds, double unnoticed,
					   double *visit_count);
