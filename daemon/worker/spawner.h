/* Starts worker processes cheaply, and is what runs in them.
 *
 * A worker must not be a fork of the recorder, whose memory holds samples. Running this program
 * again costs milliseconds in the dynamic linker, so that is done once, to make the spawner: a
 * process that never holds a sample or reads a file, and clones itself for each worker. On a kernel
 * without Unix sockets, each worker is a new run of the program. Any thread may call. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* The first call in the main() of a program that records. In the spawner or a worker it does not
 * return. */
void op_worker_serve_if_called(int argc, const char **argv);

/* Starts a worker as a child of the caller's process, which must reap it; -1 on failure. `file` may
 * be -1. */
pid_t op_spawner_start(int input, int output, int file);

/* Ends the spawner, unless it has been used within that time. It is started again when needed. */
void op_spawner_retire(uint64_t idle_ns);
