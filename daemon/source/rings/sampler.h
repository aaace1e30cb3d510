/* The source of records that reads the kernel's rings. It opens perf events and one ring on each
 * CPU, on the best rung of the ladder that this machine allows.
 *
 * The recorder drives it through op_rings_source. The doctor and the tests make the calls below
 * themselves: open, start, and then drain and monitor in a loop. For use by a single thread. */
#pragma once

#include <errno.h>

#include "daemon/source/live.h"

/* Its `self` is a struct op_sampler. */
extern const struct op_live_type op_rings_source;

/* With OP_BRANCHES_HARDWARE each sample carries the last taken branches (LBR, BRBE), in the event's
 * modes, and there is no lower rung. An error with this errnum says that they cannot be had. */
#define OP_SAMPLER_NO_BRANCH_STACKS ENODATA

struct op_sampler;

/* Opens everything, paused. What the request points to must outlive the sampler. */
OP_MUST_CHECK struct op_error *op_sampler_open(const struct op_live_request *request,
					       struct op_sampler **out);
void op_sampler_free(struct op_sampler *sampler);
OP_DEFINE_SCOPED(op_sampler)

/* While paused there are no records of any kind. */
OP_MUST_CHECK struct op_error *op_sampler_start(struct op_sampler *sampler);
void op_sampler_stop(struct op_sampler *sampler);

/* The list only grows: stepping down a rung, or a new kind of core coming online, adds an event.
 * Records carry the engine's number for an event, or without an engine its position here. */
size_t op_sampler_event_count(const struct op_sampler *sampler);
const struct op_event *op_sampler_event(const struct op_sampler *sampler, size_t position);

/* Fills in the CPU's type, name, speed and count, and adds notes that `recording` lacks on what
 * had to be done without. */
OP_MUST_CHECK struct op_error *op_sampler_describe(const struct op_sampler *sampler,
						   struct op_recording *recording);

/* One pass: pushes all that is in every ring to the queue, whose shortcut may be open. No system
 * call for a sample. */
OP_MUST_CHECK struct op_error *op_sampler_drain(struct op_sampler *sampler, struct op_order *order);

/* The sum of the OP_RECORD_UNSAMPLED records so far. */
uint64_t op_sampler_unsampled_total(const struct op_sampler *sampler);

/* Follows hotplug, checks that each CPU's samples really arrive, and queues losses that the rings
 * have not yet reported, and what went unsampled. Call it about twice a second, before a flush, and
 * when a descriptor hangs up. An error means that sampling cannot go on. */
OP_MUST_CHECK struct op_error *op_sampler_monitor(struct op_sampler *sampler,
						  struct op_order *order);
