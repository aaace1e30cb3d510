/* Finding another program and starting it, with no shell. */
#pragma once

#include <sys/types.h>

/* 0 if the file can be run, and otherwise the errno that says why not. */
int op_program_fault(const char *path);

enum op_path_entries {
	OP_PATH_ALL,      /* as execvp() does, for which an empty entry is the working directory */
	OP_PATH_ABSOLUTE, /* for a program that the user did not name, and root may run */
};

/* The path, for the caller to free, of the first program of this name on PATH; or NULL. */
char *op_program_find(const char *name, enum op_path_entries entries);

/* The same for the program of this name in the directory of the one that is running. */
char *op_program_beside_ours(const char *name);

/* As posix_spawnp() with these POSIX_SPAWN_* flags; gives the pid, or -1 and errno. The child's
 * descriptor i is a copy of fds[i], or closed if that is -1, for each i below `count`: at most 4.
 */
pid_t op_program_spawn(const char *path, const char *const *argv, const int *fds, size_t count,
		       short flags);
