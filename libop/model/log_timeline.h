/* Turns the log of a flush (sample_log.h) into intervals and entries of its timeline. */
#pragma once

#include "libop/model/sample_log.h"

/* The step of an interval that has every sample, and of the daemon's ordinary ones. */
#define OP_FINE_STEP_NS OP_LOG_TICK_NS
#define OP_USUAL_STEP_NS OP_SECOND_NS

struct op_log_request {
	/* The intervals to add, of the flush's one span, in order of time. Their ends are the
	 * span's or whole seconds. Each is OP_THINNING_NONE or OP_THINNING_SOME. */
	const struct op_interval *intervals;
	size_t count;

	size_t most_entries; /* if they would have more, they are thinned until they have not */
	bool keeps_idle; /* idle samples are thinned as others are, since some may yet be interrupts
			  */
};

/* Leaves the log in the flush. A sample from outside the span is put at its nearer end. Adds
 * nothing if there is no log, or an incomplete one. */
OP_MUST_CHECK struct op_error *op_log_add_intervals(struct op_session *flush,
						    const struct op_log_request *request);

/* Replaces the log, if any, with one interval for the whole span. */
OP_MUST_CHECK struct op_error *op_log_to_timeline(struct op_session *flush,
						  enum op_thinning thinning, size_t most_entries);
