/* Saves in a flush the names of the sampled addresses that no report could name later: those in
 * generated code, and in files that are about to vanish. The caller says who can name each image.
 *
 * A runtime reuses addresses, so the engine labels a sample in generated code with its rough time,
 * OP_LABEL_CODE_TIME, and counts it at its address. Here each address and time gets its name, the
 * sample moves to that function's place in the image (see generations.h), and the label goes. */
#pragma once

#include "libop/model/session.h"
#include "libop/names/generations.h"
#include "libop/names/queries.h"

/* The label is the start of a step of about 4 ms. Each step makes rows of its own, so for a perf
 * map, whose times are rough anyway, steps are longer. Both are powers of two. */
#define OP_JIT_DUMP_STEP_NS (UINT64_C(1) << 22)
#define OP_JIT_MAP_STEP_NS (UINT64_C(1) << 26)

/* A sample that took longer than this to reach the engine always has the label. So one without it
 * is less than twice that much older than its span. */
#define OP_JIT_LATE_NS UINT64_C(12000000000)

/* In place of a name, where two pieces of code held an address and either may have run. */
#define OP_NAME_REUSED "[address reused]"

/* Who can name one image. All zeroes is nobody. */
struct op_namer {
	/* Answers what it can of sorted queries, of which there is at least one. The samples of one
	 * with no answer are stored at its address, which this may change. */
	void (*ask)(void *argument, struct op_queries *queries);
	void *argument;

	/* The rest is for generated code. */
	struct op_generations *generations; /* the same at each flush */
	uint64_t step_ns;     /* of the labels; 0 if the namer's clock is not that of the records */
	uint64_t earliest_ns; /* no sample without the label is older; may be 0 */
};

/* There is a namer for each image of the flush. Ids of contexts and frames may change. After an
 * error the flush has all of its samples, and may still have the labels. */
OP_MUST_CHECK struct op_error *op_names_save(struct op_session *flush,
					     const struct op_namer *namers);

/* Enters in the ledger samples that a limit left without names. op_names_save() does so for queries
 * that come back `past_limit`. */
OP_MUST_CHECK struct op_error *op_names_count_unnamed(struct op_session *flush, uint64_t samples);
