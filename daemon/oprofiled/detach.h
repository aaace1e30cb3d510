/* Makes the process a daemon in two steps, so that whoever started it learns whether it worked.
 * Begin before anything that can fail is opened, and finish once the daemon is ready. */
#pragma once

#include "libop/base/error.h"

/* Forks. The parent never returns: it exits with 0 after op_detach_finish(), or with 1 if the
 * child ends first. Until then the child keeps standard output and error, and no other file. */
OP_MUST_CHECK struct op_error *op_detach_begin(int *parent_fd);

/* Lets go of the standard streams and of the parent. */
void op_detach_finish(int parent_fd);
