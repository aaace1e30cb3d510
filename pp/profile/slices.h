/* A profile's time in slices, for a chart or a table. A slice is a whole span, whose samples are
 * its counts; or a part of a longer span, whose samples are entries of the timeline. Load the
 * profile with request.by_span and request.timeline.
 *
 * A span is not split if that would lose its functions or its long waits. */
#pragma once

#include "libop/model/merge.h"
#include "pp/profile/timeline.h"

struct op_slice {
	uint32_t span;
	bool is_part;
	uint64_t start_ns;
	uint64_t end_ns;
	double margin_percent; /* of a part, as in struct op_accuracy; 0 if it is exact */
};

struct op_slices {
	OP_VEC(struct op_slice) all; /* in the order of the spans, and then of time */
	struct op_ids of_spans; /* by span: its slice, or OP_NONE if it is split or has no time */

	/* What the parts hold. */
	OP_VEC(struct op_sliced {
		uint32_t slice;
		uint32_t context;
		uint32_t leaf;
		struct op_tally tally;
	}) samples;
};

/* Parts have a round length, the shortest that makes about `most` slices or fewer. The caller
 * releases the slices even after an error. */
OP_MUST_CHECK struct op_error *op_slices_build(const struct op_profile *profile, unsigned most,
					       struct op_slices *slices);
void op_slices_release(struct op_slices *slices);

/* A slice's ends as --since and --until take them. */
void op_slice_text(const struct op_profile *profile, const struct op_slice *slice,
		   struct op_time_text *since, struct op_time_text *until);
