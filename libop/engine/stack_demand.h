/* How much of their stacks recent samples needed, so that a source can copy enough and no more. */
#pragma once

#include "libop/unwind/registers.h"

#define OP_DEMAND_STEP_BYTES 8192
#define OP_DEMAND_STEPS (OP_MOST_USER_STACK_BYTES / OP_DEMAND_STEP_BYTES + 1)

struct op_stack_demand {
	uint32_t stacks[OP_DEMAND_STEPS]; /* by the number of steps that they needed, less one */
	uint32_t latest_bytes;            /* that the latest one needed */

	/* The latest part of a frame that a copy should have had, and did not. */
	struct op_uncopied {
		uint32_t tid;
		uint32_t size; /* 0 for none */
		uint64_t address;
	} uncopied;
};

static inline void op_stack_demand_add(struct op_stack_demand *demand, uint32_t needed_bytes)
{
	demand->latest_bytes = needed_bytes;
	const uint32_t step = needed_bytes ? (needed_bytes - 1) / OP_DEMAND_STEP_BYTES : 0;
	demand->stacks[OP_MIN(step, OP_DEMAND_STEPS - 1)]++;
}

/* For the latest stack, if it ran out of its copy. */
static inline void op_stack_demand_note_uncopied(struct op_stack_demand *demand, uint32_t tid,
						 const struct op_user_stack *stack)
{
	if (demand->latest_bytes > stack->size)
		demand->uncopied =
			(struct op_uncopied){ tid, demand->latest_bytes - stack->size,
					      stack->registers[OP_USER_SP] + stack->size };
}

/* What the engine has counted. The caller may clear it. */
struct op_engine;
struct op_stack_demand *op_engine_stack_demand(struct op_engine *engine);
