/* A fingerprint of each ELF file in a directory tree, cached between runs, so that tree.c can
 * search by identity without opening every file again. A fingerprint only picks files to check in
 * full, so a stale one cannot lead to a wrong name. */
#pragma once

#include "libop/base/table.h"
#include "libop/model/image.h"

enum op_indexed_kind {
	OP_INDEXED_UNREAD, /* not cached: it may be readable next time */
	OP_INDEXED_NO_BINARY,
	OP_INDEXED_BINARY,
	OP_INDEXED_DEBUG_FILE,
};

struct op_index_entry {
	uint64_t key;         /* of the file's inode, size and time of change */
	uint64_t fingerprint; /* op_image_fingerprint() */
	enum op_indexed_kind kind;
};

typedef OP_TABLE(struct op_index_entry) op_file_index;

/* The start of the build-id or, without one, the amount of code. */
uint64_t op_image_fingerprint(const struct op_image *image);

/* A file's entry, from the index or else from its headers. Safe in several threads at once. */
struct op_index_entry op_file_index_read(const op_file_index *index, int dir_fd, const char *name);

/* Each tree's index is a file under ~/.cache/oprofile. Failure to read or write it is ignored. */
void op_file_index_load(op_file_index *index, const char *directory);
void op_file_index_update(const op_file_index *index, const char *directory,
			  const struct op_index_entry *entries, size_t count);
