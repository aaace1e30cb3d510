/* Rebuilds the manifest of a session directory from its other files, when the real one is damaged
 * or missing. */
#pragma once

#include "libop/store/directory/snapshot.h"

/* Fills the snapshot's manifest from the sample files, with a warning. ENOENT if there is no
 * session; a foreign format is another error. */
OP_MUST_CHECK struct op_error *op_recover(struct op_snapshot *snapshot,
					  const struct op_members *members);
