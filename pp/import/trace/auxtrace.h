/* Hardware trace in a perf.data file. CoreSight's is decoded into the engine:
 *
 *	areas -> packets -> speculation -> follower -> path -> counts
 *	                                   sites, blocks, probe
 *
 * Of other kinds it can say what to do instead. doc/coresight.md has the rules. */
#pragma once

#include <stdio.h>

#include "pp/import/file/input.h"
#include "pp/import/replay/options.h"
#include "pp/import/replay/replay.h"
#include "pp/symbols/search/finder.h"

struct op_trace_options {
	struct op_itrace itrace;
	const struct op_search *search; /* for binaries; NULL for the usual places */
	FILE *listing; /* if not NULL, gets the units and packets, and nothing is counted */
};

struct op_auxtrace;

/* Borrows all three. Free it before the replay's engine. */
OP_MUST_CHECK struct op_error *op_auxtrace_new(const struct op_trace_options *options,
					       struct op_input *input, struct op_replay *replay,
					       struct op_auxtrace **out);
void op_auxtrace_free(struct op_auxtrace *auxtrace);

/* In the order of the file. These take the bodies of AUXTRACE_INFO and AUXTRACE records. */
OP_MUST_CHECK struct op_error *op_auxtrace_describe(struct op_auxtrace *auxtrace,
						    struct op_cursor body);
OP_MUST_CHECK struct op_error *op_auxtrace_add_piece(struct op_auxtrace *auxtrace,
						     struct op_cursor body);

/* Takes a kernel record that op_perf_decode() ignores. Sets *made if it has made an OP_RECORD_TRACE
 * of it, which is to be played. */
OP_MUST_CHECK struct op_error *op_auxtrace_decode(struct op_auxtrace *auxtrace,
						  const struct op_perf_layout *layout,
						  const struct op_perf_header *header,
						  struct op_cursor body, struct op_record *out,
						  bool *made);

/* In order of time: every record, before the engine has it. */
OP_MUST_CHECK struct op_error *op_auxtrace_play(struct op_auxtrace *auxtrace,
						const struct op_record *record);

/* Whether some stretches have not been decoded, since their bytes have not come. */
bool op_auxtrace_is_waiting(const struct op_auxtrace *auxtrace);

/* After the last record: decodes what there is of those. */
OP_MUST_CHECK struct op_error *op_auxtrace_finish(struct op_auxtrace *auxtrace);

/* Hands the engine all that has been counted. */
OP_MUST_CHECK struct op_error *op_auxtrace_drain(struct op_auxtrace *auxtrace);

/* At the end. Says in `warnings` what was left out. If there was trace and it gave nothing, says
 * why: in an error, unless the recording `has_samples` besides. */
OP_MUST_CHECK struct op_error *op_auxtrace_conclude(const struct op_auxtrace *auxtrace,
						    bool has_samples, struct op_strings *warnings);

/* Whether any trace was counted or listed. */
bool op_auxtrace_was_of_use(const struct op_auxtrace *auxtrace);
