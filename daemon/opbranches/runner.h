/* Carries out the recorder's orders, one burst at a time. */
#pragma once

#include "daemon/source/bursts/emulator/emulator.h"
#include "libop/base/text.h"

struct op_burst {
	struct op_burst_report report;
	struct op_taken_branch branches[OP_BURST_MOST_BRANCHES];
};

struct op_burst_tracer;

/* With any `images`, which it borrows, only processes that run one of them are touched. Forks, and
 * blocks SIGIO. */
OP_MUST_CHECK struct op_error *op_burst_tracer_new(const struct op_strings *images,
						   struct op_burst_tracer **out);
void op_burst_tracer_free(struct op_burst_tracer *tracer);
OP_DEFINE_SCOPED(op_burst_tracer)

/* The burst is on loan until the next call. */
OP_MUST_CHECK struct op_error *op_burst_tracer_burst(struct op_burst_tracer *tracer,
						     struct op_burst_request order,
						     const struct op_burst **out);
