/* Follows one trace unit's elements through the code. Trace says only whether each branch was
 * taken (an "atom"), and where an indirect one led. The follower works out from the binary which
 * blocks ran, and gives them to its struct op_path.
 *
 * OpenCSD can do this too, but it decodes every instruction each time that it runs, which is
 * three quarters of the time of perf inject. Here a branch that has been seen before costs one
 * step. */
#pragma once

#include "pp/import/trace/counts.h"
#include "pp/import/trace/mapping_history.h"
#include "pp/import/trace/packets/packets.h"

/* What the followers of a recording share. */
struct op_trace_state {
	struct op_blocks blocks;
	struct op_mapping_history history;
	struct op_counts counts;
	const struct op_aux_chunk *chunk; /* being decoded */
	uint64_t skipped_in_doubt;        /* branches; see mapping_history.h */
};

enum op_trace_position {
	OP_POSITION_LOST,
	OP_POSITION_KNOWN,    /* `address` is of the next instruction */
	OP_POSITION_INDIRECT, /* a branch's target is yet to be said, or is on the return stack */
};

struct op_return {
	uint64_t address;
	bool thumb;
};

struct op_follower {
	/* Set these, and the path's; the rest starts as zeroes. */
	struct op_trace_state *shared;
	const struct op_trace_unit *unit;
	struct op_path path;

	struct op_element context; /* of another kind until there is one */
	enum op_trace_position position;
	uint64_t address;
	bool thumb;
	uint32_t block; /* at `address`; 0 until it has been looked up */

	struct op_traced_mapping mapped; /* of the last look-up */
	uint32_t file;

	struct op_return returns[16]; /* a ring, deeper than any unit's */
	uint32_t return_top, return_count;
};

/* An op_element_fn. */
OP_MUST_CHECK struct op_error *op_follower_take(void *argument, const struct op_element *element);
