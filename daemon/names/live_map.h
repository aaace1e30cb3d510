/* Follows a running process's /tmp/perf-PID.map, which may not exist yet.
 *
 * The file has no times, and the next process with that pid may overwrite it. So it is polled often
 * (see map_watcher.h), to learn when each part was written and which parts are this process's. No
 * line is parsed here.
 *
 * It is a counted reference that threads share. A call that polls the file can hang on a network
 * file system, and then holds up the other calls that poll. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "libop/base/digest.h"
#include "libop/names/jit.h"

struct op_map_writer {
	uint32_t pid, tid;        /* tid is any of its threads, or 0 */
	uint32_t inner_pid;       /* as it sees itself */
	uid_t owner;              /* of the files that it makes; it may change */
	uint64_t started_boot_ns; /* an older map is another process's */
	uint64_t wall_offset_ns;  /* the wall clock less boot time, at its first sample */
};

/* A regular file with no other link, of the process's user. One of root's is taken too, since a
 * server may have made it before it gave up root, but only if it is no secret from the process. */
bool op_is_trusted_jit_file(int fd, const struct stat *status, const struct op_map_writer *writer);

struct op_live_map {
	/* Any thread may use these without waiting. */
	atomic_uint references;
	atomic_bool never_written; /* and the process has ended */
	atomic_uint version;       /* rises whenever what was in the file is gone */
	uint64_t first_inode;      /* 0 if the file was absent at first */

	pthread_mutex_t lock; /* over what follows, which is private */
	struct op_map_writer writer;
	int tmp_fd;       /* -1 once the process has ended */
	int memory_fd;    /* see open_memory() */
	int fd;           /* the map, or -1 */
	struct stat seen; /* at the last poll */
	struct op_digest fingerprint;
	struct op_map_history history;
	uint64_t written_ns; /* when it was first seen to grow, since it was last empty */
};

/* Takes over the descriptor of the process's /tmp, and polls once. NULL without memory. */
struct op_live_map *op_live_map_new(const struct op_map_writer *writer, int tmp_fd);

/* Drops a reference, and never waits. Accepts NULL. */
void op_live_map_free(struct op_live_map *map);

/* False once the process has ended or runs another program, when there is no more to learn. */
bool op_live_map_poll(struct op_live_map *map);

/* Polls, and tells whether the process has written anything that can still be read. */
bool op_live_map_exists(struct op_live_map *map);

/* Polls, fills the empty `history`, and gives a descriptor to read the map with, or -1. What is
 * read is valid only if the version is the same after a further poll. */
int op_live_map_open(struct op_live_map *map, struct op_map_history *history, uint64_t *version);
