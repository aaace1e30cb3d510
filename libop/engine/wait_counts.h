/* Inside the engine: adds the waits that are kept to the session, as counts of the event WAIT and
 * as rows of the timeline. One whose places lack an identity or unwind rules is queued until they
 * have come, as a sample is. */
#pragma once

#include "libop/engine/held_places.h"

/* Some of one thread's time off its CPU. Places are borrowed. */
struct op_wait_part {
	struct op_held_place *place;
	enum op_wait_kind kind; /* of `blocked_ns`; a batch of runnable time is there too */
	uint64_t time_ns;
	uint64_t blocked_ns, runnable_ns; /* to be counted; either may be 0 */
	uint64_t samples;
	bool untimed; /* it is not known when it was */

	/* A long wait also has a row, whose times are on the boot clock already. */
	bool is_long;
	struct op_wait row;
	struct op_held_place *waker, *cpu_holder; /* either may be NULL */
};

/* Set the first two members. */
struct op_wait_counts {
	struct op_held_places *places;
	struct op_tallies *tallies;
	OP_VEC(struct op_wait_part) queue; /* these hold references */
};

void op_wait_counts_release(struct op_wait_counts *counts);

/* Counts it now if it is ready, or if the queue is full. */
OP_MUST_CHECK struct op_error *op_wait_counts_add(struct op_wait_counts *counts,
						  const struct op_wait_part *part);

/* Counts those that have become ready, and those from before give_up_ns. */
OP_MUST_CHECK struct op_error *op_wait_counts_retry(struct op_wait_counts *counts,
						    uint64_t give_up_ns);

bool op_wait_counts_has_up_to(const struct op_wait_counts *counts, uint64_t time_ns);
