/* Fresh processes, cheaply. Running this program again costs milliseconds in the dynamic linker, so
 * that is done once for a run of workers: the new process, which never holds a sample or reads a
 * file, is copied for each of them. On a kernel without Unix sockets each is a new run after all.
 * Any thread may call. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* What ps calls a child. */
#define OP_WORKER_NAME "op-worker"

/* In a child, the one descriptor that it has besides its standard input and output. It has no
 * environment. */
#define OP_SPAWNER_FILE 3

/* The first call in main(). In the spawner it does not return: each child exits with what `work`
 * returns. */
void op_spawner_serve_if_called(int argc, const char **argv, int (*work)(void));

/* A child of the caller's process, for the caller to wait for; or -1. `file` may be -1. */
pid_t op_spawner_start(int input, int output, int file);

/* Ends the spawner, unless it has been used within that time. The next child brings it back. */
void op_spawner_retire(uint64_t idle_ns);
