/* What the headers of a file say about which image it could be, and a cache of that between runs.
 * A clue only picks files to check, so a wrong one cannot lead to a wrong name. */
#pragma once

#include "libop/base/table.h"
#include "libop/store/image.h"

enum op_clue_kind {
	OP_CLUE_UNREAD, /* not cached: it may be readable next time */
	OP_CLUE_NO_BINARY,
	OP_CLUE_BINARY,
	OP_CLUE_DEBUG_FILE,
};

struct op_clue {
	uint64_t key;  /* of the file's inode, size and time of change */
	uint64_t mark; /* op_clue_mark() */
	enum op_clue_kind kind;
};

/* All zeroes is an empty one. */
struct op_clue_cache {
	OP_TABLE(struct op_clue) clues;
};

void op_clue_cache_release(struct op_clue_cache *cache);

/* The start of the build-id or, without one, the amount of code. */
uint64_t op_clue_mark(const struct op_image *image);

/* Safe in several threads at once. */
struct op_clue op_clue_read(const struct op_clue_cache *cache, int dir_fd, const char *name);

/* Each directory has a file under ~/.cache/oprofile. Neither call minds if that fails. */
void op_clue_cache_load(struct op_clue_cache *cache, const char *directory);
void op_clue_cache_update(const struct op_clue_cache *cache, const char *directory,
			  const struct op_clue *clues, size_t count);
