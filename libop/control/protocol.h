/* How a client and the daemon of a session directory find each other and talk. It needs no sockets,
 * writes nothing to the disk after the start, and leaves only regular files there.
 *
 * The file `control` holds "VERSION PID FD INODE", which names a pipe under /proc/PID/fd. The
 * kernel lets only the daemon's own user open it. A request names a pipe of the client's in the
 * same way, for the reply. Both fit PIPE_BUF, so each arrives whole.
 *
 * The daemon is alive for as long as it has a write lock on `control`. Unlike a flock, that cannot
 * be faked by a user who may only read the file, and no forked child keeps it.
 *
 * Other users can ask only for a dump, by taking a read lock on byte OP_DUMP_REQUEST_BYTE. The
 * daemon answers by moving the start of its own lock to OP_DAEMON_LOCK_BASE + 2 * step + failed.
 * `step` rises by one as such a dump begins and again as it ends, and `failed` is 1 if the last one
 * failed.
 *
 * A write may take minutes on slow flash. A client tells that from a daemon that is stuck by
 * watching, in /proc, whether the thread named OP_WRITER_THREAD_NAME still gets to run. */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define OP_PROTOCOL_VERSION 1
#define OP_WRITER_THREAD_NAME "oprofile-writer"
#define OP_DUMP_REQUEST_BYTE 1024
#define OP_DAEMON_LOCK_BASE 2048

/* A lock on the control file. A length of 0 reaches to the end. */
#define OP_CONTROL_LOCK(type, start, length) \
	((struct flock){                     \
		.l_type = (type), .l_whence = SEEK_SET, .l_start = (start), .l_len = (length) })

enum op_verb {
	OP_VERB_STATUS,
	OP_VERB_START,
	OP_VERB_STOP,
	OP_VERB_DUMP,
	OP_VERB_RESET,
	OP_VERB_SAVE,
	OP_VERB_SHUTDOWN,
	OP_VERB_MARK,
};

struct op_pipe_name {
	uint64_t inode;
	int32_t pid;
	int32_t fd;
};

struct op_request {
	struct op_pipe_name reply_to; /* all zeroes from within the daemon */
	uint64_t verb;                /* enum op_verb */
	char name[NAME_MAX + 1];      /* to save as, or the text of a mark */
};

struct op_reply {
	uint64_t uptime_ns;
	uint64_t received, lost, filtered; /* samples since the daemon began */
	uint32_t was_sampling;             /* when the request came */
	int32_t errnum;
	char cause[1024]; /* empty on success; for OP_VERB_STATUS, why the last write failed */
	char remedy[512];
	char remarks[2048]; /* lines for --status */
};

_Static_assert(sizeof(struct op_reply) <= PIPE_BUF, "a reply is one atomic write");

/* False on failure, with errno set. */
bool op_pipe_name_of(int fd, struct op_pipe_name *out);

/* Opens the pipe for writing, without blocking, if it is still that one and is `owner`'s.
 * -1 with errno set otherwise. */
int op_pipe_open(const struct op_pipe_name *name, uid_t owner);

/* One whole message. A reader that has gone gives false, and never SIGPIPE. */
bool op_pipe_send(int fd, const void *message, size_t size);
