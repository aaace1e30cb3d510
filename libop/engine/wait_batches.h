/* Inside the engine: samples short waits by length. A thread's waits are gathered until they add up
 * to the threshold. One of them is chosen, and is counted for them all. */
#pragma once

#include "libop/engine/wait_counts.h"

/* All zeroes is an empty one. */
struct op_wait_batch {
	uint64_t total_ns;
	uint64_t drawn_ns; /* of the waits that could be chosen: all but those passed over */
	struct op_held_place *place; /* of the wait that is chosen so far; a reference */
	enum op_wait_kind kind;
};

/* What all batches share. */
struct op_wait_batcher {
	struct op_wait_counts *counts;
	uint64_t threshold_ns;
	uint64_t random;
};

struct op_short_wait {
	struct op_held_place *place; /* borrowed */
	enum op_wait_kind kind;
	bool passed_over; /* by the sampling of stacks */
	uint64_t length_ns;
};

/* Counts the batch if the wait fills it. */
OP_MUST_CHECK struct op_error *op_wait_batch_add(struct op_wait_batcher *batcher,
						 struct op_wait_batch *batch,
						 const struct op_short_wait *wait, uint64_t now_ns);

/* Counts what it has, and empties it. */
OP_MUST_CHECK struct op_error *op_wait_batch_count(const struct op_wait_batcher *batcher,
						   struct op_wait_batch *batch, uint64_t now_ns);
