/* Writes a session directory, such as samples/current: see oprofile-session(5). A recorder opens
 * the store, appends each flush to its journal, and makes a checkpoint when the store wants one. To
 * read a session, see directory/reader.h.
 *
 * One writer holds a directory at a time, from one thread. A reader beside it, or a crash at any
 * point, sees a whole session with all that was acknowledged. A call that fails has lost nothing
 * that was stored, and may be tried again. */
#pragma once

#include "libop/store/format/flush.h"

struct op_store;

struct op_store_options {
	uint64_t max_disk_bytes;   /* with room for a checkpoint's copies; 0 for no limit */
	uint64_t max_memory_bytes; /* for the rows in a checkpoint; 0 for a few MiB */
};

/* Opens or creates the directory. Refuses, and leaves alone, one that another writer holds or that
 * is in a newer or foreign format. */
OP_MUST_CHECK struct op_error *
op_store_open(const char *path, const struct op_store_options *options, struct op_store **out);

/* Has the store look for its directory at `name` under `base_fd`, and no longer by its path, so
 * that it follows a base that is moved. Borrows both. Once no path leads to the base and the
 * directory has gone from it, calls fail with ESTALE. */
void op_store_set_base(struct op_store *store, int base_fd, const char *name);

/* Lets go without a checkpoint. */
void op_store_free(struct op_store *store);
OP_DEFINE_SCOPED(op_store)

/* Appends one entry to the journal and syncs once. Saved symbols and contents that the journal
 * already holds are left out, so a caller should pass them every time. If the directory has been
 * moved or deleted, starts a new one. After a failure, pass the same spans again, alone or with
 * later ones: none counts twice. */
OP_MUST_CHECK struct op_error *op_store_append(struct op_store *store,
					       const struct op_session *flush);

/* The same for a recorder, which says whether its run goes on afterwards: see unfinished.h. */
OP_MUST_CHECK struct op_error *op_store_append_run(struct op_store *store,
						   const struct op_session *flush, bool goes_on);

/* Has the next flush record a gap, for samples that the caller knows to be lost. */
void op_store_owe_gap(struct op_store *store);

/* Says whether the caller has, or is taking, samples that it has not appended. If it ends while it
 * has, readers and the next writer find a gap. A failure to write the marker is ignored. */
void op_store_expect_more(struct op_store *store, bool more);

/* Whether the last writer ended with samples unwritten. The next flush records that as a gap. */
bool op_store_owes_gap(const struct op_store *store);

/* Whether the journal has outgrown the sample files, or the session its budget. */
bool op_store_wants_checkpoint(const struct op_store *store);

/* Moves the journal into one sample file per binary, ages spans, and folds to fit the budget. */
OP_MUST_CHECK struct op_error *op_store_checkpoint(struct op_store *store);

/* These take a directory that no writer holds. Each happens whole or not at all. */

/* Discards a session; an absent one is no error. Refuses a foreign or newer format. */
OP_MUST_CHECK struct op_error *op_store_discard(const char *path);

/* Gives a session another path, as it is. Where its directory cannot be renamed, as in the lower
 * layer of an overlay or at a mount point, it is copied and then discarded. EEXIST if new_path
 * holds a session. */
OP_MUST_CHECK struct op_error *op_store_move(const char *path, const char *new_path);

/* Checkpoints and moves. EEXIST if the name is taken; ENOENT if there is nothing to save. */
OP_MUST_CHECK struct op_error *op_store_save_as(const char *path, const char *new_path);

/* Copies a session as it is at one moment, even while it is written. EEXIST if new_path holds one
 * already; ENOENT if path does not. */
OP_MUST_CHECK struct op_error *op_store_copy(const char *path, const char *new_path);

/* Whether the session has the marker of a recorder with samples that are not yet written. */
bool op_store_is_unfinished(const char *path);

/* The size of a session's files; 0 if it is absent. */
uint64_t op_store_disk_bytes(const char *path);

/* The room that they take on their device, in whole blocks. */
uint64_t op_store_device_bytes(const char *path);
