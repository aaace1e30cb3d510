/* Decides which spans and recordings are joined at a checkpoint: the older they are, the longer the
 * spans. It goes by the spans' own times, and makes no system calls. */
#pragma once

#include "libop/store/directory/manifest.h"

/* At one less than this pressure, each recording is one span. This one means that even then the
 * session did not fit its budget. */
#define OP_MOST_PRESSURE 5

struct op_age_rules {
	unsigned pressure;      /* 0 while there is room; each step joins spans sooner */
	size_t most_recordings; /* 0 for any number */
	size_t most_parts;

	/* If not NULL, this is an import: only the spans that are not OP_NONE here are merged, and
	 * by the minute. A copy whose spans were merged anew could no longer be matched with a
	 * later one. */
	const struct op_ids *only;
};

struct op_aged {
	struct op_manifest manifest; /* recordings, spans and parts */
	OP_VEC(uint64_t) ages;       /* by span, as in op_folding */
	bool renamed;                /* recordings were merged, so every file must be rewritten */
};

/* The spans of `exact` are by recording and sequence. Each one's new id goes to `buckets`. */
OP_MUST_CHECK struct op_error *op_age(const struct op_manifest *exact,
				      const struct op_age_rules *rules, struct op_aged *out,
				      struct op_ids *buckets);
void op_aged_release(struct op_aged *aged);
