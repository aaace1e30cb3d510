/* Branch records by running ahead, from the recorder's side: picks threads among those that are
 * being sampled, has opbranches take bursts of them within the budget, and queues the results as
 * records. For the ring reader's thread, which it never makes wait. */
#pragma once

#include "libop/base/text.h"
#include "libop/engine/order.h"
#include "libop/model/event.h"

/* The event of the records that it queues, which the caller turns into the engine's number. */
#define OP_BURST_EVENT (UINT32_MAX - 1)

extern const struct op_event op_burst_event;

struct op_bursts_config {
	uint32_t percent;                /* the budget */
	const struct op_strings *images; /* if any, no other process is touched */
	struct op_strings *notes;        /* gains a line for each thing that a user should know */
};

struct op_bursts;

/* Borrows what the configuration points to. */
OP_MUST_CHECK struct op_error *op_bursts_new(struct op_bursts_config config,
					     struct op_bursts **out);
void op_bursts_free(struct op_bursts *bursts);
OP_DEFINE_SCOPED(op_bursts)

/* Each sample that is kept. */
void op_bursts_see(struct op_bursts *bursts, const struct op_record *record,
		   const struct op_event *event);

/* Tend when this is readable (it may be -1), and read the rings and tend at that monotonic time. */
int op_bursts_fd(const struct op_bursts *bursts);
uint64_t op_bursts_due_ns(const struct op_bursts *bursts);

/* CPU time that the recorder used for the sake of bursts. */
void op_bursts_charge(struct op_bursts *bursts, uint64_t cost_ns);

/* Queues a burst that has come, and orders the next if it is time. `skew_ns` is the records' clock
 * less the monotonic one. A helper that fails is replaced, and is no error. */
OP_MUST_CHECK struct op_error *op_bursts_tend(struct op_bursts *bursts, struct op_order *order,
					      uint64_t skew_ns);

/* Ends the helper until the next tending, and queues the last of the accounts. */
OP_MUST_CHECK struct op_error *op_bursts_pause(struct op_bursts *bursts, struct op_order *order);
