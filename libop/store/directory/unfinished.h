/* Detects a recording that did not end, so that readers can say that samples are missing.
 *
 * A recorder keeps a marker file in the session while it has samples that are not yet written. A
 * marker with no writer means that the recorder was killed, or that the session was copied while it
 * was recorded. The marker holds the device and inode of its directory, which tells the two apart.
 *
 * The ledger shows it too, since a marker does not survive every copy and merge. A run is what a
 * recorder adds to one session from a start to the next stop or save. Its first flush has
 * OP_LEDGER_RUNS_BEGUN and its last OP_LEDGER_RUNS_ENDED, so the two totals differ if the end of a
 * run is missing. Whoever stores the gap of a killed run also ends that run. */
#pragma once

#include "libop/store/directory/directory.h"

enum op_unfinished {
	OP_UNFINISHED_NO,
	OP_UNFINISHED_HERE, /* made in this directory, or known to be a killed recorder's */
	OP_UNFINISHED_COPY, /* made in another */
};

/* All of these need the directory's descriptor. */
enum op_unfinished op_unfinished_read(struct op_directory dir);

/* With `killed`, the marker reads as OP_UNFINISHED_HERE in every copy. */
OP_MUST_CHECK struct op_error *op_unfinished_set(struct op_directory dir, bool killed);
OP_MUST_CHECK struct op_error *op_unfinished_clear(struct op_directory dir);

struct op_session;
struct op_snapshot;
struct op_union;

/* How many runs have begun and not ended, by the session's ledger. */
uint64_t op_runs_unended(const struct op_session *head);

/* Ends those runs in the ledger of the last span, with one gap if they were cut off. */
OP_MUST_CHECK struct op_error *op_runs_end(struct op_session *head, bool cut_off);

/* For a snapshot by path whose journal has been read: puts what a writer that has gone left behind
 * into its ledger and its warnings. A copy that had not ended only gets OP_UNFINISHED_COPY. */
OP_MUST_CHECK struct op_error *op_unfinished_report(struct op_snapshot *snapshot,
						    uint64_t journal_bytes);

/* Reports those copies, unless another input has the rest. For readers, before they plan. */
OP_MUST_CHECK struct op_error *op_unfinished_report_copies(struct op_union *all);
