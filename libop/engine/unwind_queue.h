/* Inside the engine: samples whose stacks cannot be unwound until the host has made the unwind
 * rules for some page of code. Each keeps a copy of its record, and of its process as it was
 * then. The engine retries them whenever it is told the time. All zeroes is empty. */
#pragma once

#include "libop/engine/processes.h"

struct op_unwind_queued {
	struct op_process process;
	struct op_record *record;
	uint64_t awaited; /* as in op_location */
	size_t bytes;
};

struct op_unwind_queue {
	OP_VEC(struct op_unwind_queued) samples;
	size_t bytes;
};

void op_unwind_queue_release(struct op_unwind_queue *queue);

/* False if there is no room. */
bool op_unwind_queue_add(struct op_unwind_queue *queue, const struct op_record *record,
			 const struct op_process *process, uint64_t awaited);

/* Offers each sample, and drops those for which `retry` does not set *again. */
OP_MUST_CHECK struct op_error *op_unwind_queue_retry(
	struct op_unwind_queue *queue,
	struct op_error *(*retry)(void *argument, struct op_unwind_queued *sample, bool *again),
	void *argument);

bool op_unwind_queue_has_up_to(const struct op_unwind_queue *queue, uint64_t time_ns);
