/* Inside the engine: samples whose stacks wait for unwind rules. Each keeps a copy of its record,
 * and of its process as it was then. All zeroes is empty. */
#pragma once

#include "libop/engine/processes.h"

struct op_deferred_sample {
	struct op_process process;
	struct op_record *record;
	uint64_t awaited; /* as in op_location */
	size_t bytes;
};

struct op_deferred {
	OP_VEC(struct op_deferred_sample) samples;
	size_t bytes;
};

void op_deferred_release(struct op_deferred *deferred);

/* False if there is no room. */
bool op_deferred_add(struct op_deferred *deferred, const struct op_record *record,
		     const struct op_process *process, uint64_t awaited);

/* Offers each sample, and drops those for which `retry` does not set *again. */
OP_MUST_CHECK struct op_error *op_deferred_retry(
	struct op_deferred *deferred,
	struct op_error *(*retry)(void *argument, struct op_deferred_sample *sample, bool *again),
	void *argument);

bool op_deferred_has_up_to(const struct op_deferred *deferred, uint64_t time_ns);
