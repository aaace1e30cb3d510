/* Creates and locks a session directory, such as /var/lib/oprofile. Whoever records into one,
 * resets it or saves from it first claims it here.
 *
 * Anyone may read its top level, to find the daemon; `samples` is for its owner and group. */
#pragma once

#include <stdbool.h>

#include "libop/base/error.h"

#define OP_LOCK_FILE "lock"
#define OP_CONTROL_FILE "control"
#define OP_CURRENT_SESSION "samples/current"

/* The sole right to change a session directory. */
struct op_session_dir {
	char *path;    /* absolute; where it was when it was claimed */
	char *current; /* PATH/samples/current */
	int fd;
	int samples_fd; /* holds the flock */
};

/* Creates what is missing of the directory and its `samples`. Refuses one that another user could
 * change or swap, since root would then write wherever that user chose. */
OP_MUST_CHECK struct op_error *op_session_dir_prepare(const char *path);

/* Prepares and claims. Waits a little for a holder that is on its way out; then EBUSY. */
OP_MUST_CHECK struct op_error *op_session_dir_claim(const char *path, struct op_session_dir **out);
void op_session_dir_free(struct op_session_dir *directory);
OP_DEFINE_SCOPED(op_session_dir)

/* Where the directory is now, which the caller frees. NULL if it has been deleted. */
char *op_session_dir_locate(const struct op_session_dir *directory);

/* Removes the files by which a daemon is found. True if there was a lock file. */
bool op_session_dir_unpublish(const struct op_session_dir *directory);

/* Refuses a name that a saved session could not have. */
OP_MUST_CHECK struct op_error *op_session_dir_check_name(const char *name);

/* Puts the working directory before *path if it is relative. */
OP_MUST_CHECK struct op_error *op_path_make_absolute(char **path);
