/* Copies a little of another process's memory, and gives up if that takes long.
 *
 * A read of /proc/PID/mem waits for the lock on the process's mappings, and for pages that are in
 * swap or on a file server. A process that has stalled is likely to be held up by just those, and
 * any user can arrange it. So other threads do the reading. */
#pragma once

#include <stdint.h>

#include "daemon/worker/thread_pool.h"

#define OP_MEMORY_READER_THREADS 4

/* All zeroes is ready. */
struct op_memory_reader {
	struct op_thread_pool *pool;
	uint32_t stuck_pids[OP_MEMORY_READER_THREADS];
	unsigned stuck_count;
	uint64_t cpu_ns; /* that its threads have used */
};

/* Reads the file `path` of that process from `address`, and returns the number of bytes, or 0 on
 * any failure. While a read that was given up goes on, others of its process fail at once. */
uint32_t op_memory_reader_read(struct op_memory_reader *reader, uint32_t pid, const char *path,
			       uint64_t address, uint8_t *out, uint32_t capacity);

void op_memory_reader_release(struct op_memory_reader *reader);
