/* The inside of a store, which imports share. */
#pragma once

#include "libop/model/offset_set.h"
#include "libop/store/checkpoint/checkpoint.h"
#include "libop/store/store.h"

struct op_store {
	char *path;  /* absolute */
	int dir_fd;  /* locked */
	int base_fd; /* with base_name, if that is set: see op_store_set_base() */
	const char *base_name;
	struct op_disk_budget budget;

	int journal_fd; /* -1 until the directory has been read, and whenever it must be again */
	struct op_member journal;
	uint64_t journal_end; /* what is beyond it was never acknowledged */
	uint64_t files_bytes;
	struct op_places held; /* symbols and contents that were written to this journal */

	bool records;  /* it adds flushes, rather than imports or manages the session */
	bool surveyed; /* since it was locked: from then on, a mark or a torn frame is our own */
	bool owes_gap; /* the last writer was cut off, and the ledger does not say so yet */
	bool expects_more, marked;
	bool in_run;       /* this writer has begun a run in the directory, and not ended it */
	uint64_t cut_runs; /* those that earlier writers did not end; to be ended with the gap */
};

/* Takes the lock, and neither reads nor changes what is in the directory. */
OP_MUST_CHECK struct op_error *op_store_lock(const char *path, bool create, struct op_store **out);

/* Starts a session if there is none, repairs and tidies the one that there is, and opens its
 * journal. Does nothing if all that is done, and the files are still in their places. */
OP_MUST_CHECK struct op_error *op_store_attach(struct op_store *store);

/* Makes the directory source 0 of an empty union. */
OP_MUST_CHECK struct op_error *op_store_survey(struct op_store *store, struct op_union *all);

/* Writes the planned union as the next generation. ESTALE, with nothing changed, if a source has
 * changed meanwhile. */
OP_MUST_CHECK struct op_error *op_store_commit(struct op_store *store, struct op_union *all);

/* Removes whatever session the directory holds. */
OP_MUST_CHECK struct op_error *op_store_empty(struct op_store *store);

/* The frame for a flush, checked to be one that can be read. */
OP_MUST_CHECK struct op_error *op_store_encode(const struct op_session *flush,
					       const struct op_places *held, struct op_buffer *out);

/* Adds the flush's symbols and contents to those that need not be written again. */
void op_store_note_saved(struct op_places *held, const struct op_session *flush);

static inline struct op_directory op_store_directory(const struct op_store *store)
{
	return (struct op_directory){ store->dir_fd, store->path };
}
