/* Which rows of a session go into a fragment, under what numbers, and in what order. */
#pragma once

#include "libop/model/merge.h"
#include "libop/store/format/encode.h"

/* All zeroes is an empty one. */
struct op_arrangement {
	const struct op_encode_request *request; /* borrowed */
	const struct op_session *head, *body;    /* the request's */

	/* By id: the row's position in the fragment, or OP_NONE if it is left out. */
	struct op_ids recordings, spans, events, images, contexts, frames;

	/* Ids in the order to be written: all contexts by span, and the rest by context. */
	struct op_ids by_span, counts, branches, stacks;
};

/* Fails if the rows are more than a fragment can hold. Release `out` even then. */
OP_MUST_CHECK struct op_error *op_arrange(const struct op_encode_request *request,
					  struct op_arrangement *out);
void op_arrangement_release(struct op_arrangement *rows);

/* Whether the request leaves out the symbol at that offset of an image of the body. */
bool op_arrangement_is_held(const struct op_arrangement *rows, size_t image, uint64_t offset);

/* Whether the image has any that the request does not leave out. */
bool op_arrangement_has_new_symbols(const struct op_arrangement *rows, size_t image);
bool op_arrangement_has_new_contents(const struct op_arrangement *rows, size_t image);

static inline bool op_ids_has(const struct op_ids *ids, size_t id)
{
	return ids->items[id] != OP_NONE;
}
