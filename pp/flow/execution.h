/* The flow estimator: how often each instruction of a binary ran, in proportion to the others.
 * Every optimiser's format is written from these counts. Gather the evidence (evidence.h), set
 * `binary` and `decoder`, and then:
 *
 *	with branch records:  op_execution_count(), then op_execution_fill_gaps()
 *	if they are bursts:   after those, op_execution_correct()
 *	with samples alone:   op_execution_estimate()
 */
#pragma once

#include "pp/code/listing.h"
#include "pp/flow/evidence.h"

/* The ways of turning time into counts. doc/optimising.md compares them. */
enum op_estimate {
	OP_ESTIMATE_FLOW,    /* by block, and then made to agree over the flow graph */
	OP_ESTIMATE_BLOCK,   /* a block's samples over its length */
	OP_ESTIMATE_MAXIMUM, /* samples as they fell; a line gets its instructions' largest, */
	OP_ESTIMATE_SUM,     /* or their sum */
};

/* The code of one symbol that was seen to run. */
struct op_routine {
	uint64_t key; /* its address */
	const struct op_symbol *symbol;
	struct op_listing listing;
	uint64_t *counts; /* by position in the listing */
	bool *estimated;  /* likewise: no branch record covers it */
	uint64_t entries;
	double evidence; /* the samples, or the runs, that fell in it */
};

/* Set `binary`, and leave the rest zero. */
struct op_execution {
	struct op_binary *binary;
	struct op_decoder *decoder; /* NULL for a machine whose code is taken as opaque words */
	bool from_branches;
	enum op_estimate estimate;
	OP_TABLE(struct op_routine) routines; /* by address, once counted */

	/* Only what the code can have done: `from` is OP_OUTSIDE or a branch that can reach `to`,
	 * and a run lies in one routine. */
	op_branch_counts branches;

	/* The edges that were estimated. A taken branch has no run. A fall-through has `from`
	 * OP_OUTSIDE, and a run from the last instruction of one block to the first of the next. */
	op_branch_counts edges;

	/* Amounts of the evidence: branch records if there are any, and otherwise samples. */
	double used;
	double contradicted; /* branch records that the code rules out */
	double seen_once;    /* the only sample of a block, or a record that never came again */

	double unnoticed; /* the count that a block with no record and no sample may have */
	double moved;     /* the share of the time that correcting bursts gave to other code */

	/* The samples beside branch records. */
	struct op_gaps {
		double samples;
		double filled; /* those in blocks that no record covers, */
		double alone;  /* and of those, the only ones of their block */
		size_t routines;
	} gaps;
};

void op_execution_release(struct op_execution *execution);

OP_MUST_CHECK struct op_error *op_execution_count(struct op_execution *execution,
						  const struct op_evidence *evidence);

/* `scale` is the count of code that got one sample an instruction, or 0 for the usual. */
OP_MUST_CHECK struct op_error *op_execution_estimate(struct op_execution *execution,
						     const struct op_evidence *evidence,
						     enum op_estimate estimate, double scale);

/* After counting: estimates the blocks that have samples and no record, and the ways to them. The
 * records' counts are multiplied if they are too small to be in proportion with those. */
OP_MUST_CHECK struct op_error *op_execution_fill_gaps(struct op_execution *execution,
						      const struct op_evidence *evidence);

/* After that, for bursts: replaces the counts by ones in which flow is conserved, calls return, and
 * each part of the program has the time that the samples give it. */
OP_MUST_CHECK struct op_error *op_execution_correct(struct op_execution *execution,
						    const struct op_evidence *evidence);

/* The routine that holds an address, or NULL if none has been decoded. */
struct op_routine *op_execution_routine(const struct op_execution *execution, uint64_t vaddr);

/* The decoded instruction that starts at an address, or NULL. */
const struct op_instruction *op_execution_instruction(const struct op_execution *execution,
						      uint64_t vaddr);

/* Whether it is a part that the compiler split off, and is jumped to rather than called. */
bool op_symbol_is_cold_part(const struct op_symbol *symbol);

/* The rest is private to this folder. */

/* Decodes the routine at an address, if there is one. Pointers to routines become invalid. */
OP_MUST_CHECK struct op_error *op_execution_decode(struct op_execution *execution, uint64_t vaddr);
void op_execution_sort(struct op_execution *execution);
void op_branch_counts_sort(op_branch_counts *branches);

/* Forgets all counts, and counts these. The shares of the evidence stay as they were. */
OP_MUST_CHECK struct op_error *op_execution_recount(struct op_execution *execution,
						    const op_branch_counts *branches);

/* Whether a record has this branch. The branches must be sorted. */
bool op_execution_has_branch(const struct op_execution *execution, uint64_t from, uint64_t to);
