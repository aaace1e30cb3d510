/* Finding a program to run. Nothing here runs it. */
#pragma once

/* 0 if the file can be run, and otherwise the errno that says why not. */
int op_program_fault(const char *path);

enum op_path_entries {
	OP_PATH_ALL,      /* as execvp() does, for which an empty entry is the working directory */
	OP_PATH_ABSOLUTE, /* for a program that the user did not name, and root may run */
};

/* The path, for the caller to free, of the first program of this name on PATH; or NULL. */
char *op_program_find(const char *name, enum op_path_entries entries);
