/* A snapshot is an index of a session directory at one moment: its manifest, and where the entries
 * of its journal are. An entry is the fragment of one flush.
 *
 * It holds no samples and keeps no file open, and a writer may change the directory at any time. So
 * take a snapshot, read the files, and start again if it has become stale: op_snapshot_retry() is
 * that loop. All zeroes is an empty one. */
#pragma once

#include "libop/store/directory/manifest.h"
#include "libop/store/directory/unfinished.h"
#include "libop/store/format/decode_timeline.h"

struct op_snapshot {
	char *path;
	int dir_fd; /* borrowed; -1 to go by the path */
	struct op_member journal;
	int spool_fd; /* borrowed; if not -1, this file is the journal and there is nothing else */
	uint64_t checksum; /* of the manifest: it differs after a checkpoint, discard or save */

	struct op_manifest manifest;  /* its head has the journal's spans and ledger too */
	struct op_flush_ranges filed; /* the spans whose samples are in the listed files */
	OP_VEC(struct op_journal_entry {
		uint64_t start;
		uint64_t end;
		struct op_timeline_size timeline;
		bool has_symbols;
	}) entries;
	struct op_ids origins; /* by span: the first entry that has it; OP_NONE if it is filed */
	uint64_t journal_end;

	/* What a writer that has gone left behind. In a snapshot by descriptor, that writer may be
	 * the caller; in one by path, these are in the ledger and the warnings already. */
	bool torn; /* the journal ends inside an entry */
	enum op_unfinished unfinished;

	bool needs_repair; /* the manifest or the journal is damaged or missing */
	bool extended;     /* as in op_fragment */
	struct op_strings warnings;
};

/* ENOENT if there is no session. Even after a failure, op_snapshot_is_stale() can be asked. */
OP_MUST_CHECK struct op_error *op_snapshot_take(struct op_snapshot *snapshot,
						struct op_directory dir);

/* A snapshot of journal entries alone, from a file that has no name. */
OP_MUST_CHECK struct op_error *op_snapshot_of_spool(struct op_snapshot *snapshot, const char *path,
						    int fd, uint64_t size);
void op_snapshot_release(struct op_snapshot *snapshot);

/* For op_snapshot_take(), when the manifest is damaged or missing: rebuilds it from the sample
 * files, with a warning. ENOENT if there is no session; a foreign format is another error. */
OP_MUST_CHECK struct op_error *op_recover(struct op_snapshot *snapshot,
					  const struct op_members *members);

struct op_directory op_snapshot_directory(const struct op_snapshot *snapshot);

/* Whether what was read since may be of another generation or session, and must be read again. */
bool op_snapshot_is_stale(const struct op_snapshot *snapshot);

/* Calls `attempt` until it leaves *stale false, and returns what that call did. */
OP_MUST_CHECK struct op_error *
op_snapshot_retry(struct op_error *(*attempt)(void *argument, bool *stale), void *argument);

typedef struct op_error *op_fragment_fn(void *argument, struct op_fragment *fragment);

/* Visits the intact fragments of a listed file, and clears *whole if it is damaged or short. A
 * fault in its format is reported with its name. */
OP_MUST_CHECK struct op_error *op_snapshot_visit_file(const struct op_snapshot *snapshot,
						      const struct op_listed_file *file,
						      op_fragment_fn *visit, void *argument,
						      bool *whole);

/* Puts the file's path before the cause of a fault in its format. NULL stays NULL. */
struct op_error *op_snapshot_error_in(const struct op_snapshot *snapshot, const char *name,
				      struct op_error *err);
