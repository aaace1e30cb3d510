/* Inside the engine: samples that wait for an identity, so that the ring reader need not. Each
 * holds its handles. All zeroes is empty. */
#pragma once

#include "libop/engine/tally.h"

struct op_waiting {
	struct op_buffer samples; /* struct op_located, end to end */
	uint64_t oldest_ns;
};

void op_waiting_release(struct op_waiting *waiting);

/* False if there is no room. */
bool op_waiting_add(struct op_waiting *waiting, const struct op_located *sample);

/* Counts the samples whose answers have all come, and those from before give_up_ns. */
OP_MUST_CHECK struct op_error *op_waiting_settle(struct op_waiting *waiting, uint64_t give_up_ns,
						 struct op_tallies *tallies);
