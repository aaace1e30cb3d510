/* Writes one new file of a checkpoint from the pieces that the plan gives it. Rows are gathered a
 * few spans at a time, and each batch is written as a fragment, so memory does not grow with the
 * file.
 *
 * A pass makes, or only measures, all the files of a generation. */
#pragma once

#include "libop/model/offset_set.h"
#include "libop/store/checkpoint/file_plan.h"
#include "libop/store/retention/age.h"
#include "libop/store/retention/consumers.h"

/* What a pass does with the rows, besides putting them in files. */
enum op_pass_mode {
	OP_PASS_COPY,
	OP_PASS_COUNT, /* op_consumers_count() */
	OP_PASS_WEIGH, /* op_fold_weigh() */
	OP_PASS_FOLD,
};

/* What the files of one checkpoint share. They are made in the order of the plan's pieces. */
struct op_pass {
	struct op_union *all;
	const struct op_file_plan *plan;
	struct op_directory dir;
	const struct op_disk_budget *budget;
	bool dry; /* only measure */
	enum op_pass_mode mode;
	struct op_consumers *consumers;
	struct op_aged aged;          /* its manifest gets the files */
	struct op_session other_rows; /* folded rows on their way to the shared file */
	struct op_offset_set offsets; /* that the rows still use, in the files folded so far */
};

void op_pass_release(struct op_pass *pass);

/* Writes, syncs and lists the file with this key, unless nothing is left for it to hold. */
OP_MUST_CHECK struct op_error *op_rewrite(struct op_pass *pass, const struct op_digest *key,
					  const struct op_piece *pieces, size_t count);
