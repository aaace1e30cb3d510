/* What auxtrace.c keeps, and warnings.c reports on. */
#pragma once

#include "pp/import/trace/auxtrace.h"
#include "pp/import/trace/follower.h"
#include "pp/import/trace/packets/packets.h"

struct op_auxtrace {
	const struct op_trace_options *options;
	struct op_replay *replay;
	struct op_trace_units units;
	struct op_areas areas;
	bool has_pieces; /* of any kind */

	/* From the first bytes on. */
	struct op_finder *finder;
	struct op_trace_state shared;
	struct op_follower *followers; /* one for each unit */
	struct op_packets *packets;
};

/* Notes in the recording, for reports to show, what has been skipped, lost or doubted so far. */
OP_MUST_CHECK struct op_error *op_auxtrace_add_notes(const struct op_auxtrace *auxtrace);

/* The source's `conclude`. If there was trace and it gave nothing, it says why: in an error, unless
 * the recording has samples besides. */
OP_MUST_CHECK struct op_error *op_auxtrace_conclude(void *self);
