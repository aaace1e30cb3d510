/* What decode.c and decode_timeline.c share: it turns positions in a fragment into ids in a
 * session, and adds each image, context and frame when a row first needs it. */
#pragma once

#include "libop/store/format/fragment.h"

struct op_resolver {
	struct op_fragment *fragment;
	struct op_session *head; /* gets the events */
	struct op_session *body;
	OP_VEC(struct op_stored_frame {
		struct op_frame_key key; /* by positions in the fragment */
		uint32_t depth;
	}) stored_frames;
	OP_VEC(uint32_t) chain;

	/* The id of each row that has been needed so far. */
	struct op_ids events, images, frames;
};

/* Set the first three members, then call this; and again if the body's ids have changed. */
OP_MUST_CHECK struct op_error *op_resolver_reset(struct op_resolver *resolver);
void op_resolver_release(struct op_resolver *resolver);

/* Fills `stored_frames`. Call it only for a row that needs them, since a checkpoint decodes a
 * fragment once for each image. */
OP_MUST_CHECK struct op_error *op_resolver_read_frames(struct op_resolver *resolver);

/* These two replace a position with an id in the body. OP_NONE stays. */
OP_MUST_CHECK struct op_error *op_resolver_need_image(struct op_resolver *resolver, uint32_t *id);
OP_MUST_CHECK struct op_error *op_resolver_need_frame(struct op_resolver *resolver, uint32_t *id);

/* Gives the context at that position in the body's terms, all but its span. */
OP_MUST_CHECK struct op_error *op_resolver_get_context(struct op_resolver *resolver,
						       uint32_t position, struct op_context *out);

/* Adds the image at that position to any session. */
OP_MUST_CHECK struct op_error *op_resolver_add_image(const struct op_resolver *resolver,
						     uint32_t position, struct op_session *into,
						     uint32_t *id);

/* A reason of a later release is read as OP_STACK_UNCHECKED. */
enum op_stack_end op_resolver_stack_end(const struct op_resolver *resolver, uint64_t stored);

static inline struct op_error *op_resolver_check(const struct op_cursor *in)
{
	return in->failed ? op_format_malformed() : NULL;
}
