/* What every table of a session adds up. */
#pragma once

#include "libop/model/event.h"

/* A number of samples, and the sum of their periods. */
struct op_tally {
	uint64_t samples;
	uint64_t period; /* in the event's unit */
};

static inline void op_tally_add(struct op_tally *sum, struct op_tally more)
{
	sum->samples += more.samples;
	sum->period += more.period;
}

/* What a tally counts for in a ranking or a percentage, given its op_event_weight(). */
static inline uint64_t op_tally_weight(struct op_tally tally, enum op_weight weight)
{
	return weight == OP_WEIGHT_PERIOD ? tally.period : tally.samples;
}
