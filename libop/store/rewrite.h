/* Making one new file of a checkpoint out of its pieces, in memory that does not grow with them:
 * rows are gathered a few spans at a time, and each lot is written as a fragment. */
#pragma once

#include "libop/store/age.h"
#include "libop/store/places.h"
#include "libop/store/union.h"

/* A listed file of a source, or a part of one of its journal's frames. */
struct op_piece {
	struct op_digest key; /* as in op_listed_file */
	uint32_t source;
	uint32_t frame; /* OP_NONE for the file */
	uint32_t image; /* its position in the frame */
};

/* What the files of one checkpoint share. */
struct op_pass {
	struct op_union *all;
	struct op_directory dir;
	bool dry;                 /* only measure */
	bool folding;             /* then the stacks must come first, and OP_NAME_OTHER last */
	struct op_aged aged;      /* its manifest gets the files */
	struct op_session strays; /* rows on their way to OP_NAME_OTHER */
	struct op_places places;  /* of the stacks */
};

void op_pass_release(struct op_pass *pass);

/* Writes, syncs and lists the file with this key, unless nothing is left for it to hold. */
OP_MUST_CHECK struct op_error *op_rewrite(struct op_pass *pass, const struct op_digest *key,
					  const struct op_piece *pieces, size_t count);
