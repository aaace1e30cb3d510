/* Renames the session `current` to `previous` before operf records a new one, and takes that back
 * if the recording fails without storing anything.
 *
 * The old `previous` waits under a hidden name until the recording has ended. If operf is killed
 * meanwhile, the next rotation finishes or undoes this one. */
#pragma once

#include "libop/control/session_dir.h"

/* All zeroes is one that has not begun. */
struct op_rotation {
	const struct op_session_dir *directory; /* borrowed; NULL unless `current` was moved */
	bool recorded; /* the owner sets it once the recording has ended well */
};

/* Leaves no `current`. After a failure, every session is as it was. */
OP_MUST_CHECK struct op_error *op_rotation_begin(const struct op_session_dir *directory,
						 struct op_rotation *rotation);

/* For when the recorder has let go of the session. If the recording ended well or left a
 * flush, the old `previous` is discarded. Otherwise the earlier sessions get their names back. */
void op_rotation_release(struct op_rotation *rotation);
