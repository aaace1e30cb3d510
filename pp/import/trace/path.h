/* Turns the blocks that one CPU ran into what is counted: every branch and run, or samples with
 * branch stacks. Nothing that is counted reaches across a break. */
#pragma once

#include "pp/import/replay/options.h"
#include "pp/import/trace/counts.h"

struct op_path {
	/* Set these; the rest starts as zeroes. */
	struct op_counts *counts;
	struct op_itrace itrace;

	uint32_t context;             /* of the blocks from now on */
	struct op_traced_run_key run; /* so far; `last` is 0 after a break */
	bool jumped;                  /* its last block took its branch */

	/* For samples. */
	uint64_t unsampled;              /* instructions since the last one */
	uint32_t latest;                 /* block, which a break does not clear */
	struct op_traced_run_key *stack; /* a ring of itrace.depth */
	uint64_t pushed;
};

void op_path_release(struct op_path *path);

/* The half of op_path_run() that takes samples. */
OP_MUST_CHECK struct op_error *op_path_sample(struct op_path *path, uint32_t block, bool jumps);

/* A block ran, after the one before it unless there was a break. */
static inline OP_MUST_CHECK struct op_error *op_path_run(struct op_path *path, uint32_t block,
							 bool jumps)
{
	if (path->itrace.period)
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
