/* Turns the blocks that ran into counts. Each CPU has a struct op_path, which makes them into
 * branches and runs, or into samples with branch stacks; nothing reaches across a break. The paths
 * share a struct op_counts, which adds those up and hands them to the engine in batches: one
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
	struct op_itrace itrace;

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

OP_MUST_CHECK struct op_error *op_counts_drain(struct op_counts *counts);

struct op_path {
	struct op_counts *counts; /* set this; the rest starts as zeroes */

	uint32_t context;             /* of the blocks from now on */
	struct op_traced_run_key run; /* so far; `last` is 0 after a break */
	bool jumped;                  /* its last block took its branch */

	/* For samples. */
	uint64_t unsampled;              /* instructions since the last one */
	uint32_t latest;                 /* block, which a break does not clear */
	struct op_traced_run_key *stack; /* a ring of itrace.depth, which the owner frees */
	uint64_t pushed;
};

/* The half of op_path_run() that takes samples. */
OP_MUST_CHECK struct op_error *op_path_sample(struct op_path *path, uint32_t block, bool jumps);

/* A block ran, after the one before it unless there was a break. */
static inline OP_MUST_CHECK struct op_error *op_path_run(struct op_path *path, uint32_t block,
							 bool jumps)
{
	if (path->counts->itrace.period)
		return op_path_sample(path, block, jumps);
	if (path->jumped)
		OP_TRY(op_counts_add_run(path->counts, path->run));
	if (path->jumped || !path->run.last)
		path->run =
			(struct op_traced_run_key){ path->run.last, block, block, path->context };
	path->run.last = block;
	path->jumped = jumps;
	return NULL;
}

/* What runs next does not follow on. `target` is where the last block branched to, or 0. */
OP_MUST_CHECK struct op_error *op_path_break(struct op_path *path, uint32_t target);

/* After a break: the unit stopped tracing. As in perf, a branch stack is then not thrown away, but
 * goes into a sample with a shorter period. */
OP_MUST_CHECK struct op_error *op_path_stop(struct op_path *path);
