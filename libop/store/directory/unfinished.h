/* How a session shows that a recording did not end.
 *
 * A recorder keeps a mark, an extra file, in the session while it has samples that are not yet
 * written. A mark with no writer means a recorder that was killed, or a copy of a session that was
 * being recorded. It names the directory in which it was made, which tells the two apart.
 *
 * The flushes say so as well, since they go into every copy and merge, and a mark may not. A run is
 * what a recorder adds to one session from a start to the next stop or save. The ledger of its
 * first flush has OP_LEDGER_RUNS_BEGUN and that of its last OP_LEDGER_RUNS_ENDED, so the two totals
 * differ wherever the end of a run is missing. Whoever stores the gap of a killed run also ends it.
 */
#pragma once

#include "libop/store/directory/directory.h"

enum op_mark {
	OP_MARK_NONE,
	OP_MARK_HERE,   /* made in this directory, or known to be a killed recorder's */
	OP_MARK_COPIED, /* made in another */
};

/* All of these need the directory's descriptor. */
enum op_mark op_mark_read(struct op_directory dir);

/* With `killed`, the mark reads as OP_MARK_HERE in every copy. */
OP_MUST_CHECK struct op_error *op_mark_set(struct op_directory dir, bool killed);
OP_MUST_CHECK struct op_error *op_mark_clear(struct op_directory dir);

struct op_session;
struct op_snapshot;
struct op_union;

/* How many runs have begun and not ended, by the session's ledger. */
uint64_t op_runs_unended(const struct op_session *head);

/* Ends those runs in the ledger of the last span, with one gap if they were cut off. */
OP_MUST_CHECK struct op_error *op_runs_end(struct op_snapshot *snapshot, bool cut_off);

/* For a snapshot by path whose journal has been read: puts what a writer that has gone left behind
 * into its ledger and its warnings. A copy that had not ended only gets OP_MARK_COPIED. */
OP_MUST_CHECK struct op_error *op_mark_report_ending(struct op_snapshot *snapshot,
						     uint64_t journal_bytes);

/* Reports those copies, unless another source has the rest. For readers, before they plan. */
OP_MUST_CHECK struct op_error *op_mark_report_copies(struct op_union *all);
