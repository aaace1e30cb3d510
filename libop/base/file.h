/* Reading and writing files, and small helpers for paths, descriptors and pipes. A read or write
 * goes on through short counts and signals until it is complete. `name` is for messages. */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "libop/base/buffer.h"

/* Appends all that is left in a file of any kind; EFBIG beyond `limit` bytes, which for a large
 * regular file is known without reading it. */
OP_MUST_CHECK struct op_error *op_file_read_fd(int fd, const char *name, size_t limit,
					       struct op_buffer *out);

/* The same for a regular file (those of /proc and /sys are). dir_fd may be AT_FDCWD. Never waits
 * on a FIFO. An absent file gives ENOENT. */
OP_MUST_CHECK struct op_error *op_file_read(int dir_fd, const char *path, size_t limit,
					    struct op_buffer *out);

/* The first line of a small file, without its newline. False if it cannot be read. */
bool op_file_first_line(const char *path, char *out, size_t capacity);

/* Exactly `size` bytes; a file that ends sooner gives an error with no errnum. */
OP_MUST_CHECK struct op_error *op_file_pread(int fd, const char *name, uint64_t offset, void *out,
					     size_t size);
OP_MUST_CHECK struct op_error *op_file_write(int fd, const char *name, const void *bytes,
					     size_t size);

/* Writes a temporary file beside it and renames that, so the file changes whole or not at all. */
OP_MUST_CHECK struct op_error *op_file_replace(const char *path, const char *name, mode_t mode,
					       const struct op_buffer *contents);

/* The same for contents that `fill` writes to a descriptor as it makes them. */
typedef struct op_error *op_file_filler(int fd, const char *name, const void *argument);
OP_MUST_CHECK struct op_error *op_file_replace_with(const char *path, const char *name, mode_t mode,
						    op_file_filler *fill, const void *argument);

/* The filler whose argument is a struct op_buffer. */
op_file_filler op_file_fill_from_buffer;

/* Makes a directory and its parents. One that exists is left as it is. */
OP_MUST_CHECK struct op_error *op_file_make_dirs(const char *path, mode_t mode);

/* Replaces a leading ~ or ~USER with that home directory. A shell does so only at the start of a
 * word, and so not in --option=~/x. If there is no such user, it is an error unless a file has
 * that very name. */
OP_MUST_CHECK struct op_error *op_file_expand_tilde(char **path);

/* The same for each path in a list with commas between them. */
OP_MUST_CHECK struct op_error *op_file_expand_tildes(char **list);

/* Whether the path leads to the very file that has this status. */
bool op_file_is_at(const char *path, const struct stat *file);

/* Opens afresh the file that a descriptor refers to, which may be an O_PATH one. Never waits.
 * `mode` is O_RDONLY or O_WRONLY. -1 and errno on failure. */
int op_file_reopen(int fd, int mode);

/* Where an open file or directory is now, which the caller frees. NULL if no path leads to it. */
char *op_file_path_of(int fd);

/* Closes every higher descriptor that /proc lists. For a process with one thread. */
void op_file_close_above(int last_kept);

/* Owns its ends. Declare one as OP_LOCAL(op_pipe) pipe = OP_NO_PIPE. */
struct op_pipe {
	int read_end, write_end;
};

#define OP_NO_PIPE ((struct op_pipe){ -1, -1 })

/* As pipe2(), with O_CLOEXEC added to the flags. */
OP_MUST_CHECK struct op_error *op_pipe_make(struct op_pipe *pipe, int flags);
void op_pipe_release(struct op_pipe *pipe);

/* A stream that is closed on leaving the scope. For reading only: a writer checks fclose(). */
#define OP_AUTO_FCLOSE __attribute__((cleanup(op_fclose_scoped)))

static inline void op_fclose_scoped(FILE **stream)
{
	if (*stream)
		(void)fclose(*stream);
}
