/* Inside the engine: the frames of located places, of which equal ones are mostly kept once. A
 * thread waits in the same few places over and over, and so do the threads of a pool. */
#pragma once

#include "libop/engine/engine.h"

struct op_shared_stack {
	uint32_t references;
	uint32_t count;
	struct op_frame_slot callers; /* for struct op_located, once `is_fixed` */
	bool is_fixed;            /* every file is identified, and is no process's generated code */
	uint64_t valid_from_ns;   /* the latest of the files' */
	struct op_place frames[]; /* these hold references to their files */
};

/* Holds the last few. All zeroes is empty. */
struct op_shared_stacks {
	struct op_shared_stack *recent[128];
};

/* Also lets go of files that only these stacks hold. It can be used again. */
void op_shared_stacks_release(struct op_shared_stacks *stacks);

/* Gives a new reference, or NULL without memory. */
struct op_shared_stack *op_shared_stack_of(struct op_shared_stacks *stacks,
					   const struct op_place *frames, uint32_t count);
void op_shared_stack_free(struct op_shared_stack *stack);

/* Whether its frames will always be the same rows of a session, for a sample of that time. */
bool op_shared_stack_is_fixed(struct op_shared_stack *stack, uint64_t time_ns);
