/* Where a recording's branch records come from: the hardware, bursts, or nowhere. */
#pragma once

#include "daemon/recorder/recorder.h"
#include "daemon/source/bursts/bursts.h"
#include "libop/engine/engine.h"

/* Starts as zeroes, does not move, and is released after the sampler. */
struct op_branching {
	struct op_sampler_request request;
	struct op_bursts *bursts; /* NULL unless branches are emulated */
	const struct op_sampler *sampler;
	struct op_engine *engine;
	uint32_t event; /* the engine's number for bursts; the sampler's later events come after it
			 */
};

/* op_sampler_open(), with branch stacks if they are wanted and there. Borrows the notes. */
OP_MUST_CHECK struct op_error *op_branching_open(struct op_branching *branching,
						 const struct op_recorder_config *config,
						 struct op_strings *notes, struct op_sampler **out);
void op_branching_release(struct op_branching *branching);

/* Once the engine has the sampler's first events. */
OP_MUST_CHECK struct op_error *op_branching_attach(struct op_branching *branching,
						   struct op_engine *engine);

/* An op_record_fn, in place of op_engine_consume(). */
OP_MUST_CHECK struct op_error *op_branching_consume(void *branching,
						    const struct op_record *record);

/* The engine's number for one of the sampler's events, or for OP_BURST_EVENT. */
uint32_t op_branching_engine_event(const struct op_branching *branching, uint32_t event);
