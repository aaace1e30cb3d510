/* Opens the file, or copies the vDSO, that another process has mapped.
 *
 * That process, its files and its mount namespace may be any user's, so a path is opened with
 * O_PATH until it is known to be the right regular file. These calls can hang on a network file
 * system, so the thread that reads the rings must not make them. */
#pragma once

#include <sys/stat.h>

#include "libop/engine/engine.h"

/* A descriptor for reading the file that was mapped from `path`, even if it is deleted or belongs
 * to a container; -1 if it can no longer be reached. */
int op_mapped_open(const char *path, const struct op_file_id *file, struct op_mapped_at where,
		   struct stat *status);

/* Appends the vDSO of a process: our own, if that has the same word size. False if it is gone. */
bool op_mapped_vdso(struct op_mapped_at where, struct op_buffer *out);

/* Looks in a task's anonymous memory for Python's stubs. */
struct op_python_stubs op_mapped_python_stubs(uint32_t tid);
