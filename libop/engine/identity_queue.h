/* Inside the engine: located samples that wait for the host to identify one of their files, so
 * that the thread which reads the rings never has to. The queue holds references to those files.
 * All zeroes is empty. */
#pragma once

#include "libop/engine/tally.h"

struct op_identity_queue {
	struct op_buffer
		samples; /* each struct op_located is followed by its frames and branches */
	uint64_t oldest_ns;
};

void op_identity_queue_release(struct op_identity_queue *queue);

/* False if there is no room. */
bool op_identity_queue_add(struct op_identity_queue *queue, const struct op_located *sample);

/* Counts the samples whose answers have all come, and those from before give_up_ns. */
OP_MUST_CHECK struct op_error *op_identity_queue_count(struct op_identity_queue *queue,
						       uint64_t give_up_ns,
						       struct op_tallies *tallies);
