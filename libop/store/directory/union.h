/* Reads several snapshots as one session, in which each flush counts once even if several of them
 * hold it. Reports, checkpoints and imports all read through this.
 *
 * Add the inputs, call op_union_plan(), take their files and journal entries, and call
 * op_union_account_for_damage(). All zeroes is an empty union. */
#pragma once

#include "libop/store/directory/reader.h"
#include "libop/store/directory/snapshot.h"
#include "libop/store/format/decode.h"
#include "libop/store/format/scan.h"

struct op_union_input {
	struct op_snapshot snapshot;
	struct op_ids targets; /* by the snapshot's span: the union's, or OP_NONE */
	size_t taken;          /* how many have one */
	struct op_ids refused; /* 0 for a span that has none only because of the options */
	OP_TABLE(struct op_damaged_row { uint32_t key; }) damaged_timeline; /* positions of files */
	op_build_keys lost; /* builds whose files turned out to be damaged */
};

struct op_union {
	OP_VEC(struct op_union_input) inputs;
	struct op_manifest whole; /* the spans taken, by recording and sequence; no files */
	struct op_ids buckets;    /* the caller's to fill: by span, the one to count it under */
	bool rewriting;           /* for a checkpoint: unknown fields and I/O errors make it fail */
	struct op_strings warnings;

	struct op_session counted; /* as in op_decode_setting */
	size_t damaged_files;

	/* The journal entry that was last opened. */
	struct op_scan entry;
	const struct op_journal_entry *open_entry;
};

void op_union_release(struct op_union *all);

/* Gives an empty snapshot to fill, which moves when the next is added. */
OP_MUST_CHECK struct op_error *op_union_add(struct op_union *all, struct op_snapshot **snapshot);

/* As op_snapshot_is_stale(), for any input from `first` on. */
bool op_union_is_stale(const struct op_union *all, size_t first);

/* Leaves out the spans that overlap those of `held`, and those that the options do not take. Either
 * may be NULL. */
OP_MUST_CHECK struct op_error *op_union_plan(struct op_union *all, const struct op_session *held,
					     const struct op_read_options *options);

/* Of a damaged file, takes the fragments that are whole, and names it once in the warnings. */
OP_MUST_CHECK struct op_error *op_union_take_file(struct op_union *all,
						  struct op_union_input *input,
						  const struct op_listed_file *file,
						  const struct op_decode_request *request);

/* These two give the snapshot's span for each of a fragment's, or OP_NONE. A file that has one
 * without is another session's, and *whole is cleared. The second opens the entry. */
OP_MUST_CHECK struct op_error *op_union_spans_of_file(const struct op_union_input *input,
						      const struct op_fragment *fragment,
						      struct op_ids *spans, bool *whole);
OP_MUST_CHECK struct op_error *op_union_spans_of_entry(struct op_union *all,
						       struct op_union_input *input, size_t entry,
						       struct op_ids *spans);

/* Opens it as all->entry.fragment. */
OP_MUST_CHECK struct op_error *
op_union_open_entry(struct op_union *all, const struct op_union_input *input, size_t entry);
OP_MUST_CHECK struct op_error *op_union_take_entry(struct op_union *all,
						   struct op_union_input *input, size_t entry,
						   const struct op_decode_request *request);

/* Where in an input some of the timeline is. */
struct op_timeline_source {
	struct op_union_input *input;
	const struct op_timeline_file *file; /* or NULL, for this entry of its journal */
	size_t entry;
};

/* In union_timeline.c. Takes from a source what the options ask of the timeline, and its saved
 * symbols if `saved` is set. Rows are under the union's own spans, and not its buckets. Calls
 * `after_fragment`, if it is set, with the options' argument. Damage is handled as for any file. */
struct op_timeline_taking {
	const struct op_read_options *options;
	struct op_session *body;
	struct op_session *saved;
	struct op_error *(*after_fragment)(void *argument);
	const struct op_ids *spans; /* if set, by the union's span: the one to use, or OP_NONE */
};

OP_MUST_CHECK struct op_error *op_union_take_timeline(struct op_union *all,
						      const struct op_timeline_source *source,
						      const struct op_timeline_taking *taking);

/* Once all counts are taken: if a file was damaged, moves the samples that the ledger has and the
 * counts do not to OP_LEDGER_LOST_DAMAGE. */
OP_MUST_CHECK struct op_error *op_union_account_for_damage(struct op_union *all);
