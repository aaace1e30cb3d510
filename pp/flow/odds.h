/* A binary's code as a Markov chain: its states are branch instructions, and the odds of each way
 * on are those of the records, or of the samples where there are no records. Where neither says
 * anything, only what must happen does: code runs on, and a call is made and comes back. */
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
};

/* What a transition is in the code. */
struct op_move {
	uint64_t from;  /* OP_OUTSIDE for a return, and for an entry from another binary */
	uint64_t to;    /* OP_OUTSIDE if it is no taken branch, or its target is not known */
	uint32_t first; /* the state of the first branch from `to` on, or OP_NO_STATE */
	bool of_branch; /* its state is a branch instruction, */
	double counted; /* which went this way so often, by the evidence */
	double records; /* about how many of those were seen, rather than scaled up or estimated */
	bool follows_access; /* of a start from samples: they may be of a wait for memory */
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
