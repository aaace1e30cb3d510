/* A child process that takes requests on its standard input and answers on its standard output.
 *
 * The worker, opbranches and its emulator are all run like this. They differ in how the process is
 * made, and in their messages. None may hold its parent up, so our ends of the pipes never block,
 * and each wait has a deadline on CLOCK_MONOTONIC. The caller checks whatever it reads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "libop/base/error.h"

/* All zeroes is one that is not running. */
struct op_subprocess {
	pid_t pid;
	int input, output; /* our ends of its standard input and output */
};

/* Makes a process with these as its standard input and output. Gives -1 and errno on failure. */
typedef pid_t op_spawn_fn(void *argument, int input, int output);

/* Returns 0, or an errno. */
int op_subprocess_start(struct op_subprocess *child, op_spawn_fn *spawn, void *argument);

/* Writes all the bytes, or gives false. Raises SIGPIPE if the child has ended. */
bool op_subprocess_write(const struct op_subprocess *child, const void *bytes, size_t size,
			 uint64_t deadline_ns);

/* Reads up to `size` bytes as soon as there are any. Gives 0 if the child has ended, and -1 once
 * the deadline has passed. */
ssize_t op_subprocess_read(const struct op_subprocess *child, void *out, size_t size,
			   uint64_t deadline_ns);

/* Kills and reaps it, and returns its wait status. One that `may_be_stuck` in the kernel is given
 * up after a second, with -1. */
int op_subprocess_stop(struct op_subprocess *child, bool may_be_stuck);

/* For a child that is about to read untrusted bytes. Afterwards it is nobody for good, and cannot
 * be traced by that user, gain privileges, start processes or write files. Descriptors that are
 * open stay usable. */
OP_MUST_CHECK struct op_error *op_privileges_drop(void);
