/* Copies rows from one session in memory to another, which numbers them differently.
 *
 * op_session_add() merges whole sessions. To take only some rows, or to change them on the way, use
 * a struct op_transfer. */
#pragma once

#include "libop/model/session.h"

/* Adds every row of `from`. A span that both have gets the sum, so this is for parts of one
 * recording, not for copies of it. Ids in `into` stay. A failure may leave a part added. */
OP_MUST_CHECK struct op_error *op_session_add(struct op_session *into,
					      const struct op_session *from);

/* Positions in one session of the rows of another; OP_NONE for a row that has none. */
struct op_ids {
	uint32_t *items;
	size_t count;
	size_t capacity;
};

/* Makes it `count` times OP_NONE. */
OP_MUST_CHECK struct op_error *op_ids_reset(struct op_ids *ids, size_t count);
void op_ids_release(struct op_ids *ids);

/* As op_session_add(), but the caller has added the spans, and `spans` gives their ids in `into`.
 * The rows of a span with OP_NONE are left out. */
OP_MUST_CHECK struct op_error *op_session_add_rows(struct op_session *into,
						   const struct op_session *from,
						   const struct op_ids *spans);

/* Adds one span of `from`, and its recording. */
OP_MUST_CHECK struct op_error *op_session_copy_span(struct op_session *into,
						    const struct op_session *from,
						    struct op_span span, uint32_t *id);

/* Widens a span to take in a later or overlapping one of the same recording. */
void op_span_extend(struct op_span *span, const struct op_span *later);

/* Makes one span of each run of consecutive ones. Needs room for a second copy; after a failure
 * the session is as it was. */
OP_MUST_CHECK struct op_error *op_session_join_spans(struct op_session *session);

/* Carries rows across, each with just the images, contexts and frames that it needs. */
struct op_transfer {
	struct op_session *into;
	const struct op_session *from;
	const struct op_ids *spans; /* these two are NULL to keep the numbers */
	const struct op_ids *events;
	struct op_ids images, contexts, frames, intervals;
	OP_VEC(uint32_t) chain;
};

/* Set the first four members, then call this. */
OP_MUST_CHECK struct op_error *op_transfer_begin(struct op_transfer *transfer);
void op_transfer_release(struct op_transfer *transfer);

/* These replace an id in `from` with the one in `into`. OP_NONE stays. */
OP_MUST_CHECK struct op_error *op_transfer_image(struct op_transfer *transfer, uint32_t *id);
OP_MUST_CHECK struct op_error *op_transfer_frame(struct op_transfer *transfer, uint32_t *id);

/* The same, but they give OP_NONE for a row of a span that is left out. */
OP_MUST_CHECK struct op_error *op_transfer_context(struct op_transfer *transfer, uint32_t *id);
OP_MUST_CHECK struct op_error *op_transfer_interval(struct op_transfer *transfer, uint32_t *id);

OP_MUST_CHECK struct op_error *op_transfer_count(struct op_transfer *transfer, struct op_count row);
OP_MUST_CHECK struct op_error *op_transfer_stack(struct op_transfer *transfer, struct op_stack row);
OP_MUST_CHECK struct op_error *op_transfer_branch(struct op_transfer *transfer,
						  struct op_branch row);

/* Rows of the timeline are appended, never summed. An entry brings its interval. */
OP_MUST_CHECK struct op_error *op_transfer_timed(struct op_transfer *transfer, struct op_timed row);
OP_MUST_CHECK struct op_error *op_transfer_mark(struct op_transfer *transfer, struct op_mark row);
OP_MUST_CHECK struct op_error *op_transfer_wait(struct op_transfer *transfer, struct op_wait row);
OP_MUST_CHECK struct op_error *op_transfer_timeline(struct op_transfer *transfer); /* all of it */
