/* The mark that a recorder leaves in a session while it has samples that are not yet written.
 *
 * A mark with no writer means a recorder that was killed, or a copy of a session that was being
 * recorded. It names the directory in which it was made, which tells the two apart. */
#pragma once

#include "libop/store/directory.h"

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
