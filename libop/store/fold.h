/* Giving up detail to stay inside a budget. Totals stay exact for every span and event.
 *
 * A rare stack is cut down to its leaf, and then left to its count. A rare count moves to its
 * image's OP_OFFSET_OTHER, and is added to OP_LEDGER_FOLDED; if that is rare too it loses its
 * process, thread and CPU, and then its application. A rare image goes whole into the image
 * OP_NAME_OTHER. Branches go the way of counts, with both ends at OP_OFFSET_OTHER. */
#pragma once

#include "libop/store/session.h"

/* Does nothing if op_session_bytes() is within the limit. Otherwise joins consecutive spans, and
 * folds until it is, or nothing is left to fold. Every id but those of events changes. Needs room
 * for a second, smaller copy; after a failure the session is still whole. */
OP_MUST_CHECK struct op_error *op_session_fold(struct op_session *session, uint64_t max_bytes);

/* The rest is for the store's own use. */

struct op_folding {
	const uint64_t *least;     /* by span: a key with fewer samples is rare */
	struct op_session *ledger; /* gets OP_LEDGER_FOLDED */
	struct op_session *strays; /* if not NULL, gets the rows of OP_NAME_OTHER */
};

/* Folds once, and drops the images, contexts and frames that no row needs any more. */
OP_MUST_CHECK struct op_error *op_fold_rare(struct op_session *session,
					    const struct op_folding *folding);

/* op_image_key() of OP_NAME_OTHER. */
struct op_digest op_fold_other_key(void);
