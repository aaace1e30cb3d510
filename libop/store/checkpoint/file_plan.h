/* Which file of a checkpoint each build's samples go into, and where those samples are now.
 *
 * A build has a file of its own if it matters: it has one already, has enough samples, or is among
 * the busiest binaries. The others share one file, since every file costs a block of the device and
 * a sync. A build moves between the two as it gains samples, or as the budget runs short of blocks.
 * All zeroes is an empty plan. */
#pragma once

#include "libop/store/directory/union.h"
#include "libop/store/retention/budget.h"

/* A listed file of a source, or one frame of its journal; or one image's part of either. */
struct op_piece {
	struct op_digest key; /* of the new file that it goes into, as in op_listed_file */
	uint32_t source;
	uint32_t frame;                    /* OP_NONE for a file */
	const struct op_listed_file *file; /* NULL for a frame */
	uint32_t image;                    /* its position in the frame, or OP_NONE */
};

struct op_filing {
	OP_TABLE(struct op_filed_build {
		struct op_digest key;
		uint64_t samples;
		bool has_file;
		bool is_generated;
	}) own_files;
	OP_VEC(struct op_piece) pieces; /* by key: the stacks first, and the shared file last */
	uint64_t input_bytes;
};

/* The union must be planned, and outlive the filing. */
OP_MUST_CHECK struct op_error *op_filing_plan(struct op_filing *filing, struct op_union *all,
					      const struct op_disk_budget *budget);
void op_filing_release(struct op_filing *filing);

/* The key of the file for the build with this op_build_key(). */
struct op_digest op_filing_file_of(const struct op_filing *filing, const struct op_digest *build);
