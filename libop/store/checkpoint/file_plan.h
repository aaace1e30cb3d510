/* Plans the files of a checkpoint: which file each build's samples go into, and where they are now.
 *
 * A build has a file of its own if it matters: it has one already, has enough samples, or is among
 * the busiest binaries. The others share one file, since every file costs a block of the device and
 * a sync. A build moves between the two as it gains samples, or as the budget runs short of blocks.
 * All zeroes is an empty plan. */
#pragma once

#include "libop/store/directory/union.h"
#include "libop/store/retention/budget.h"

/* A listed file of an input, or one entry of its journal; or one image's part of either. */
struct op_piece {
	struct op_digest key; /* of the new file that it goes into, as in op_listed_file */
	uint32_t input;
	uint32_t entry;                    /* OP_NONE for a file */
	const struct op_listed_file *file; /* NULL for an entry */
	uint32_t image;                    /* its position in the entry, or OP_NONE */
};

struct op_file_plan {
	OP_TABLE(struct op_planned_build {
		struct op_digest key;
		uint64_t samples;
		bool has_file;
		bool is_generated;
	}) own_files;
	OP_VEC(struct op_piece) pieces; /* by key: the stacks first, and the shared file last */
	uint64_t input_bytes;
};

/* The union must be planned, and outlive the plan. */
OP_MUST_CHECK struct op_error *op_file_plan_make(struct op_file_plan *plan, struct op_union *all,
						 const struct op_disk_budget *budget);

/* For a quick checkpoint: the first input's files stay, and its journal becomes a recent file. */
OP_MUST_CHECK struct op_error *op_file_plan_make_quick(struct op_file_plan *plan,
						       const struct op_union *all);
void op_file_plan_release(struct op_file_plan *plan);
