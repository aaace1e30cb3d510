/* Folding gives up detail to keep a session inside a budget of memory or disk. consumers.h decides
 * whose rows count as rare. Totals stay exact for every span and event, and for every application
 * that keeps its name.
 *
 * - Minor labels go before all else: see fold_labels.c. Rows that differed only in them are joined,
 * and keep their addresses and stacks.
 * - A rare stack is cut from its leaf toward its root: see struct op_stack. Its samples are added
 * to OP_LEDGER_FOLDED_STACKS.
 * - A rare count moves to its image's OP_OFFSET_OTHER, and is added to OP_LEDGER_FOLDED. A rare
 * branch does the same with both of its ends, and loses its caller.
 * - A process, thread and CPU that are minor or rare in an image are dropped there, and their
 * samples added to OP_LEDGER_FOLDED_THREADS. A command, thread name, cgroup or mode becomes
 * OP_NAME_OTHER instead, and its samples are added once to OP_LEDGER_FOLDED_NAMES.
 * - An image that is rare in an application becomes the image OP_NAME_OTHER.
 * - So does a rare application. */
#pragma once

#include "libop/store/retention/consumers.h"

/* Does nothing if op_session_bytes() is within the limit. Otherwise joins consecutive spans, thins
 * the timeline, and folds until it is, or nothing is left to fold. Every id but those of events
 * changes. Needs room for a second, smaller copy; after a failure the session is still whole. */
OP_MUST_CHECK struct op_error *op_session_fold(struct op_session *session, uint64_t max_bytes);

/* The rest is for checkpoints, which fold a part of a session at a time. */

struct op_folding {
	struct op_consumers *consumers;
	const uint64_t *ages; /* by span, in seconds; NULL if all are new */
	uint64_t seed;        /* breaks ties; it should differ from one fold of a row to the next */
	struct op_session *ledger;     /* gets the notes of what was folded */
	struct op_session *other_rows; /* if set, gets the counts and branches of OP_NAME_OTHER */
};

/* Changes no row: adds what each costs to its consumer. */
OP_MUST_CHECK struct op_error *op_fold_weigh(const struct op_session *session,
					     const struct op_folding *folding);

/* Folds once, and drops the images, contexts and frames that no row needs any more. */
OP_MUST_CHECK struct op_error *op_fold_rare(struct op_session *session,
					    const struct op_folding *folding);

/* Just the first step of op_fold_rare(), which can be repeated as more rows come. */
OP_MUST_CHECK struct op_error *op_fold_labels(struct op_session *session,
					      const struct op_folding *folding);

/* op_image_key() of OP_NAME_OTHER. */
struct op_digest op_fold_other_key(void);
