/* Reads the counts, branches, stacks and saved symbols of an open fragment into a session.
 *
 * The rows go to a "body", and their contexts refer to the spans and events of a "head". A report
 * uses one session as both. A checkpoint keeps one head, and writes out many small bodies. */
#pragma once

#include "libop/store/format/fragment.h"

typedef OP_TABLE(struct op_build_row { struct op_digest key; }) op_build_keys;

/* What to take, and where to put it. */
struct op_decode_request {
	struct op_session *body;
	bool counts;  /* with saved symbols and contents */
	bool symbols; /* those alone */
	bool branches;
	bool stacks;
	bool one_image; /* only the counts, branches and symbols of the image at this position */
	uint32_t image;
	bool (*wants_build)(void *argument, struct op_digest build); /* if set, only those */

	/* If not NULL, gets symbols and contents, with their images, in place of the body. */
	struct op_session *saved;

	/* If set, it is called before each chunk of samples. It may empty the body or change its
	 * ids, and then says so. */
	struct op_error *(*before_chunk)(void *argument, uint32_t span, bool *emptied);
	void *argument;
};

/* How a fragment's rows fit into a larger whole. */
struct op_decode_setting {
	struct op_session *head;    /* gets the events */
	const struct op_ids *spans; /* of the head, by position; rows under OP_NONE are left out */
	const struct op_ids *buckets; /* if not NULL, the span to count each of the head's under */
	const op_build_keys *lost;  /* if not NULL, stacks that end in these builds are left out */
	struct op_session *counted; /* gets OP_LEDGER_STORED for the counts that were read */
};

OP_MUST_CHECK struct op_error *op_decode(struct op_fragment *fragment,
					 const struct op_decode_setting *setting,
					 const struct op_decode_request *request);

/* The samples in a chunk of counts, or about how many rows one of branches has. Otherwise 0. */
uint64_t op_decode_size(const struct op_packed_chunk *chunk);
