/* Runs the command that operf or ocount measures.
 *
 * op_child_prepare() forks a process that waits before exec, so that events can be attached to it,
 * and op_child_run() lets it go on. The struct borrows the command's first word, as `name`. */
#pragma once

#include <sys/types.h>

#include "libop/base/text.h"

/* All zeroes is no command. */
struct op_child {
	pid_t pid;
	int go_fd;      /* a byte lets it go on */
	int failure_fd; /* gives errno if exec fails */
	const char *name;
	bool held; /* it still waits for op_child_run() */
	bool ended;
	int wait_status;
};

/* Call it before starting threads or catching signals. Fails early if there is no such program. */
OP_MUST_CHECK struct op_error *op_child_prepare(const struct op_strings *words,
						struct op_child *child);

/* Returns when it has called exec. */
OP_MUST_CHECK struct op_error *op_child_run(struct op_child *child);

bool op_child_has_ended(struct op_child *child);

/* The same without reaping it, so /proc still has its CPU time. Its status is not known yet. */
bool op_child_has_exited(const struct op_child *child);

/* Sends SIGTERM to it and to all of its descendants: a shell does not pass it on, and they share
 * our process group. Then waits up to patience_ns for it. False if it is still running, in which
 * case it is ours no longer, and `pid` is 0. */
bool op_child_terminate(struct op_child *child, uint64_t patience_ns);

/* Waits for it. One that was never run ends without running. */
void op_child_release(struct op_child *child);

/* As a shell gives it: 128 plus the number of a fatal signal. */
int op_child_exit_status(const struct op_child *child);
