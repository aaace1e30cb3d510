/* The state of a session's writer, and the steps that store.c, import.c and manage.c share. Other
 * code uses store.h. */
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
	struct op_offset_set held; /* symbols and contents that were written to this journal */

	bool records;  /* it adds flushes, rather than imports or manages the session */
	bool was_read; /* since it was locked: from then on, a marker or a torn entry is our own */
	bool owes_gap; /* the last writer was cut off, and the ledger does not say so yet */
	bool expects_more, has_marker;
	bool in_run;       /* this writer has begun a run in the directory, and not ended it */
	uint64_t cut_runs; /* those that earlier writers did not end; to be ended with the gap */
};

/* Takes the lock, and neither reads nor changes what is in the directory. */
OP_MUST_CHECK struct op_error *op_store_lock(const char *path, bool create, struct op_store **out);

/* Starts a session if there is none, repairs the one that there is, and opens its
 * journal. Does nothing if all that is done, and the files are still in their places. */
OP_MUST_CHECK struct op_error *op_store_attach(struct op_store *store);

/* Makes the directory input 0 of an empty union. */
OP_MUST_CHECK struct op_error *op_store_read_own(struct op_store *store, struct op_union *all);

/* Writes the planned union as the next generation. ESTALE, with nothing changed, if an input has
 * changed meanwhile. */
OP_MUST_CHECK struct op_error *op_store_commit(struct op_store *store, struct op_union *all);

/* Removes whatever session the directory holds. */
OP_MUST_CHECK struct op_error *op_store_empty(struct op_store *store);

static inline struct op_directory op_store_directory(const struct op_store *store)
{
	return (struct op_directory){ store->dir_fd, store->path };
}
