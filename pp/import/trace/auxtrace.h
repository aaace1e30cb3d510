/* The source that decodes the CoreSight trace in a perf.data file. Of other kinds of trace it says
 * what to do instead. doc/coresight.md has the rules. Trace goes through these steps:
 *
 *	file/aux_areas  finds the bytes of each chunk
 *	packets/        parses them into elements, and holds those back that are speculative
 *	follower        follows the elements through the code, with mapping_history and blocks
 *	counts          turns the blocks that ran into runs or samples, for the engine */
#pragma once

#include "pp/import/replay/replay.h"
#include "pp/import/trace/follower.h"

extern const struct op_import_source op_trace_source;

/* The rest is what auxtrace.c keeps, and warnings.c reports on. */
struct op_auxtrace {
	const struct op_perf_import *options;
	struct op_replay *replay;
	struct op_trace_units units;
	struct op_areas areas;
	bool decodes;    /* it is of a kind that this build can decode */
	bool has_pieces; /* of any kind */

	/* From the first bytes on. */
	struct op_trace_state shared;
	struct op_follower *followers; /* one for each unit */
	struct op_packets *packets;
	struct op_packets_faults faults;
};

/* Notes in the recording, for reports to show, what has been skipped, lost or doubted so far. */
OP_MUST_CHECK struct op_error *op_auxtrace_add_notes(const struct op_auxtrace *auxtrace);

/* The source's `conclude`. If there was trace and it gave nothing, it says why: in an error, unless
 * the recording has samples besides. */
OP_MUST_CHECK struct op_error *op_auxtrace_conclude(void *self);
