/* The directory that an archive is written to: open it, and then copy files into it by name. Names
 * come from a session and are not trusted. A ".." is renamed and no link inside the directory is
 * followed, so nothing lands outside it. */
#pragma once

#include "libop/base/error.h"

/* Where sessions go, and so where binaries may not. */
#define OP_ARCHIVE_SESSION_DIR "var/lib/oprofile"

struct op_archive {
	const char *path; /* borrowed */
	int fd;
};

/* Creates the directory if need be. Refuses "/". */
OP_MUST_CHECK struct op_error *op_archive_open(const char *path, struct op_archive *out);
void op_archive_release(struct op_archive *output);

/* Copies a file to `name`, whole or not at all, in place of what is there. */
OP_MUST_CHECK struct op_error *op_archive_replace(const struct op_archive *output,
						  const char *input, const char *name);

/* The same, but replaces nothing: if other bytes are at `name`, the copy goes to
 * "other-builds/N/name". Gives the name that it got, which the caller frees. */
OP_MUST_CHECK struct op_error *op_archive_add(const struct op_archive *output, const char *input,
					      const char *name, char **final_name);
