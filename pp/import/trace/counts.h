/* Adds up the branches and runs that trace has shown, and hands them to the engine in batches: one
 * look-up for each taken branch is all that a hot loop costs. */
#pragma once

#include "pp/import/trace/blocks.h"

/* Who ran. */
struct op_traced_context {
	struct op_traced_context_key {
		uint64_t program; /* a position in the blocks' `files` */
		struct op_sample_labels labels;
	} key;
};

struct op_traced_run {
	struct op_traced_run_key {
		uint32_t from;  /* the block that branched here; 0 after a gap */
		uint32_t first; /* the block that it led to; 0 if that is not known */
		uint32_t last;  /* where the straight run ended; 0 if there is none */
		uint32_t context;
	} key;
	uint64_t count;
};

struct op_counts {
	/* Set these; the rest starts as zeroes. */
	struct op_engine *engine;
	const struct op_blocks *blocks;
	uint32_t event;
	bool every_instruction; /* of a run is a sample */

	OP_TABLE(struct op_traced_context) contexts;
	OP_TABLE(struct op_traced_run) runs;
	uint64_t samples;
};

void op_counts_release(struct op_counts *counts);

OP_MUST_CHECK struct op_error *op_counts_context(struct op_counts *counts, uint32_t program,
						 struct op_owner owner, uint32_t *context);

static inline OP_MUST_CHECK struct op_error *op_counts_add_run(struct op_counts *counts,
							       struct op_traced_run_key key)
{
	struct op_traced_run *run = op_table_put(&counts->runs, &key);
	if (!run)
		return op_error_no_memory();
	run->count++;
	return NULL;
}

/* At the instruction with that index in the block. */
OP_MUST_CHECK struct op_error *op_counts_add_sample(struct op_counts *counts, uint32_t context,
						    uint32_t block, uint32_t index,
						    uint64_t period);

OP_MUST_CHECK struct op_error *op_counts_drain(struct op_counts *counts);
