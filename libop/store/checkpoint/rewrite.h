/* Making one new file of a checkpoint out of its pieces, in memory that does not grow with them:
 * rows are gathered a few spans at a time, and each lot is written as a fragment. */
#pragma once

#include "libop/model/offset_set.h"
#include "libop/store/checkpoint/file_plan.h"
#include "libop/store/retention/age.h"
#include "libop/store/retention/consumers.h"

/* What a pass does with the rows, besides putting them in files. */
enum op_pass_job {
	OP_PASS_COPY,
	OP_PASS_COUNT, /* op_consumers_count() */
	OP_PASS_WEIGH, /* op_fold_weigh() */
	OP_PASS_FOLD,
};

/* What the files of one checkpoint share. They are made in the order of the filing's pieces. */
struct op_pass {
	struct op_union *all;
	const struct op_filing *filing;
	struct op_directory dir;
	uint64_t memory_bytes; /* for rows; 0 for no limit */
	bool dry;              /* only measure */
	enum op_pass_job job;
	struct op_consumers *consumers;
	uint64_t most_contents_bytes; /* that a fold keeps of one image */
	struct op_aged aged;          /* its manifest gets the files */
	struct op_session strays;     /* folded rows on their way to the shared file */
	struct op_places places;      /* of the rows that have been folded so far */
};

void op_pass_release(struct op_pass *pass);

/* Writes, syncs and lists the file with this key, unless nothing is left for it to hold. */
OP_MUST_CHECK struct op_error *op_rewrite(struct op_pass *pass, const struct op_digest *key,
					  const struct op_piece *pieces, size_t count);
