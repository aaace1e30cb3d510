/* Snapshots read as one session, in which each flush counts once. Reports, checkpoints and imports
 * all read through this. All zeroes is an empty one.
 *
 * Add the sources, plan, take files and frames, and settle. */
#pragma once

#include "libop/store/directory/reader.h"
#include "libop/store/directory/snapshot.h"
#include "libop/store/format/decode.h"
#include "libop/store/format/scan.h"

struct op_union_source {
	struct op_snapshot snapshot;
	struct op_ids targets; /* by the snapshot's span: the union's, or OP_NONE */
	size_t taken;          /* how many have one */
	op_image_keys lost;    /* builds whose files turned out to be damaged */
};

struct op_union {
	OP_VEC(struct op_union_source) sources;
	struct op_manifest whole; /* the spans taken, by recording and sequence; no files */
	struct op_ids buckets;    /* the caller's to fill: by span, the one to count it under */
	bool rewriting; /* refuse what a copy would lack, and take no I/O error for damage */
	struct op_strings warnings;

	struct op_session audit;
	size_t damaged_files;

	/* The journal frame that was last opened. */
	struct op_scan frame;
	const struct op_journal_frame *open_frame;
};

void op_union_release(struct op_union *all);

/* Gives an empty snapshot to fill, which moves when the next is added. */
OP_MUST_CHECK struct op_error *op_union_add(struct op_union *all, struct op_snapshot **snapshot);

/* As op_snapshot_is_stale(), for any source from `first` on. */
bool op_union_is_stale(const struct op_union *all, size_t first);

/* Leaves out the spans that overlap those of `held`, and those that the options do not take. */
OP_MUST_CHECK struct op_error *op_union_plan(struct op_union *all, const struct op_session *held,
					     const struct op_read_options *options);

/* Of a damaged file, takes the fragments that are whole, and names it once in the warnings. */
OP_MUST_CHECK struct op_error *op_union_take_file(struct op_union *all,
						  struct op_union_source *source,
						  const struct op_listed_file *file,
						  const struct op_decode_intake *intake);

typedef struct op_error *op_fragment_fn(void *argument, struct op_fragment *fragment);

/* Visits the whole fragments of a file, and takes nothing. Damage is left for whoever takes it. */
OP_MUST_CHECK struct op_error *op_union_look_through(const struct op_union_source *source,
						     const struct op_listed_file *file,
						     op_fragment_fn *visit, void *argument);

/* Opens it as all->frame.fragment. */
OP_MUST_CHECK struct op_error *
op_union_open_frame(struct op_union *all, const struct op_union_source *source, size_t frame);
OP_MUST_CHECK struct op_error *op_union_take_frame(struct op_union *all,
						   struct op_union_source *source, size_t frame,
						   const struct op_decode_intake *intake);

/* Once all counts are taken: if a file was damaged, moves the samples that the ledger has and the
 * counts do not to OP_LEDGER_LOST_DAMAGE. */
OP_MUST_CHECK struct op_error *op_union_settle(struct op_union *all);
