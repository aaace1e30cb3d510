/* A set of offsets in images. Images go by their keys, so one set can serve many sessions.
 *
 * The writer uses one to remember which saved symbols a journal already holds, and folding uses one
 * to find the saved symbols that rows still need. All zeroes is an empty set. */
#pragma once

#include "libop/model/session.h"

/* In place of an offset: a set holds no folded ones. */
#define OP_WHOLE_IMAGE OP_OFFSET_OTHER

struct op_offset_set {
	OP_TABLE(struct op_image_offset {
		struct op_image_offset_key {
			uint64_t image;  /* the start of its key */
			uint64_t offset; /* or OP_WHOLE_IMAGE */
		} key;
	}) offsets;
};

void op_offset_set_release(struct op_offset_set *set);

/* Adds the offset of each saved symbol, and the whole of each image that has contents. Without
 * memory, some are left out. */
void op_offset_set_add_saved(struct op_offset_set *set, const struct op_session *session);

/* `set` may be NULL. */
bool op_offset_set_has(const struct op_offset_set *set, const struct op_session *session,
		       size_t image, uint64_t offset);

/* Adds the offsets of counts, frames and branches. A file has few saved symbols, so to save memory
 * it is added whole. */
OP_MUST_CHECK struct op_error *op_offset_set_add_rows(struct op_offset_set *set,
						      const struct op_session *session);

/* Drops the session's saved symbols that hold none of the offsets, and the contents of a vDSO that
 * has none. */
OP_MUST_CHECK struct op_error *op_offset_set_prune(const struct op_offset_set *set,
						   struct op_session *session);
