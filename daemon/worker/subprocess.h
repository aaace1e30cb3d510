/* One request to a child of the spawner, and its answer. The child reads all of its standard
 * input before it writes. */
#pragma once

#include "libop/base/buffer.h"

struct op_subprocess {
	int file; /* or -1 */
	size_t most_answer_bytes;
	unsigned seconds; /* after which it is killed */
};

/* For a thread that blocks SIGPIPE. False unless the child answered in time and exited with 0. */
bool op_subprocess_run(const struct op_subprocess *call, const struct op_buffer *request,
		       struct op_buffer *answer);

/* The child's first act: takes its name, limits its memory and gives up its privileges. */
OP_MUST_CHECK struct op_error *op_subprocess_settle(const char *name);
