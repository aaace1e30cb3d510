/* Parses other users' files in a process that has no privileges.
 *
 * The recorder is root, and any user can make it read a file by mapping that file. So each job
 * (jobs.h) runs in a new process from the spawner, which has given up root, has no samples in
 * memory, no environment, and no descriptor but that file's and its two pipes. Its time and its
 * memory are limited.
 *
 *	struct op_worker_call call = { .job = OP_WORKER_IDENTIFY, .fd = fd, .image = &image };
 *	if (op_worker_run(&call)) ...
 */
#pragma once

#include "daemon/worker/jobs.h"
#include "daemon/worker/spawner.h"

/* Waits for the job, so it is for a thread of a pool (which also has SIGPIPE blocked). False unless
 * the worker succeeded in time and its answer passed the job's check. */
bool op_worker_run(const struct op_worker_call *call);
