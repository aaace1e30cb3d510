/* The source files that debug information names. op_source_files_line_at() gives an address a file
 * id and a line number; op_source_files_read() then finds that file on this machine and reads it.
 * Paths and text are untrusted. All zeroes is an empty set with no search directories. */
#pragma once

#include "pp/profile/profile.h"

struct op_source_file {
	uint64_t key;         /* a checksum of `path` */
	char *path;           /* as compiled, without ".", ".." and doubled slashes */
	const char *spelling; /* as first met, on loan from that binary */
	const char *binary;   /* the oldest file that was built from it, or NULL */
	int64_t binary_time;

	/* Set by op_source_files_read(). */
	bool looked_for;
	char *found; /* NULL if it is nowhere */
	struct op_buffer text;
	OP_VEC(size_t) line_starts;
};

enum op_source_problem {
	OP_SOURCE_MISSING,
	OP_SOURCE_CHANGED,
};

struct op_source_warnings {
	struct op_strings lines; /* all of them */
	struct op_notice notice; /* the first few, and how many more there are */
};

struct op_source_files {
	struct op_strings search_dirs; /* tried in order, before the path itself */
	struct op_strings base_dirs;   /* prefixes to take off first */
	OP_TABLE(struct op_source_file) files;
	bool may_be_missing; /* then that is not warned of */
	struct op_source_warnings warnings[OP_SOURCE_CHANGED + 1];

	/* Private: the file of each path string of a binary, by the string's address. */
	OP_TABLE(struct op_source_spelling {
		uint64_t key;
		uint32_t file;
	}) spellings;
};

void op_source_files_release(struct op_source_files *sources);

/* A line of a file. The file is OP_NONE if it is not known; line 0 is code of no one line. */
struct op_line {
	uint32_t file;
	uint32_t number;
};

/* Adds the file if it is new. The binary must outlive the set. */
OP_MUST_CHECK struct op_error *op_source_files_line_at(struct op_source_files *sources,
						       struct op_binary *binary, uint64_t vaddr,
						       struct op_line *out);

/* Looks for a file and reads it, once. One that is missing, or newer than its binary, is no error:
 * it goes to the profile's messages. */
OP_MUST_CHECK struct op_error *op_source_files_read(struct op_source_files *sources, uint32_t file,
						    const struct op_profile *profile);

/* Adds a warning to the profile's messages, or counts it once there are a few of its kind. */
OP_MUST_CHECK OP_PRINTF(4) struct op_error *op_source_files_warn(struct op_source_files *sources,
								 const struct op_profile *profile,
								 enum op_source_problem problem,
								 const char *format, ...);

/* A line's bytes without its ending, which may hold NULs and do not end in one. Lines count from 1.
 * NULL if there is no such line. */
const char *op_source_file_line(const struct op_source_file *source, uint64_t number, size_t *size);
