#include "libop/store/format/resolver.h"

#include "libop/store/format/rows.h"

struct op_error *op_resolver_reset(struct op_resolver *r)
{
	OP_TRY(op_ids_reset(&r->events, r->fragment->rows[OP_CHUNK_EVENTS].count));
	OP_TRY(op_ids_reset(&r->images, r->fragment->rows[OP_CHUNK_IMAGES].count));
	return op_ids_reset(&r->frames, r->stored_frames.count);
}

void op_resolver_release(struct op_resolver *r)
{
	op_vec_release(&r->stored_frames);
	op_vec_release(&r->chain);
	op_ids_release(&r->events);
	op_ids_release(&r->images);
	op_ids_release(&r->frames);
}

/* A frame is three numbers, and the last byte of each is below 0x80. */
static size_t count_frames(struct op_cursor in)
{
	size_t numbers = 0;
	while (in.left)
		numbers += op_cursor_u8(&in) < 0x80;
	return numbers / 3;
}

struct op_error *op_resolver_read_frames(struct op_resolver *r)
{
	if (r->stored_frames.count)
		return NULL;
	const struct op_cursor all = r->fragment->frames;
	if (all.left > OP_MOST_ROWS && count_frames(all) > OP_MOST_ROWS)
		return op_format_malformed();
	for (struct op_cursor in = all; in.left;) {
		const uint32_t position = (uint32_t)r->stored_frames.count;
		const uint32_t back = (uint32_t)op_get_below(&in, position + 1);
		struct op_stored_frame frame = { .key.parent = back ? position - back : OP_NONE };
		frame.key.image =
			(uint32_t)op_get_below(&in, r->fragment->rows[OP_CHUNK_IMAGES].count);
		frame.key.offset = r->fragment->base_offset + op_cursor_varint(&in);
		frame.depth = back ? r->stored_frames.items[position - back].depth + 1 : 1;
		if (in.failed || frame.depth > OP_MOST_STACK_DEPTH)
			return op_format_malformed();
		OP_TRY(op_vec_push(&r->stored_frames, frame));
	}
	return op_ids_reset(&r->frames, r->stored_frames.count);
}

struct op_error *op_resolver_add_image(const struct op_resolver *r, uint32_t position,
				       struct op_session *into, uint32_t *id)
{
	OP_LOCAL(op_image) image = { 0 };
	OP_TRY(op_fragment_get_image(r->fragment, position, &image));
	return op_session_add_image(into, &image, id);
}

struct op_error *op_resolver_need_image(struct op_resolver *r, uint32_t *id)
{
	if (*id == OP_NONE)
		return NULL;
	uint32_t *known = &r->images.items[*id];
	if (*known == OP_NONE)
		OP_TRY(op_resolver_add_image(r, *id, r->body, known));
	*id = *known;
	return NULL;
}

struct op_error *op_resolver_need_frame(struct op_resolver *r, uint32_t *id)
{
	if (*id == OP_NONE)
		return NULL;
	const struct op_stored_frame *const frames = r->stored_frames.items;
	uint32_t *const known = r->frames.items;
	for (uint32_t at = *id; at != OP_NONE && known[at] == OP_NONE; at = frames[at].key.parent)
		OP_TRY(op_vec_push(&r->chain, at));
	while (r->chain.count) {
		const uint32_t at = r->chain.items[--r->chain.count];
		struct op_frame_key frame = frames[at].key;
		if (frame.parent != OP_NONE)
			frame.parent = known[frame.parent];
		OP_TRY(op_resolver_need_image(r, &frame.image));
		OP_TRY(op_session_add_frame(r->body, &frame, &known[at]));
	}
	*id = known[*id];
	return NULL;
}

struct op_error *op_resolver_get_context(struct op_resolver *r, uint32_t position,
					 struct op_context *out)
{
	*out = r->fragment->contexts.items[position];
	uint32_t *event = &r->events.items[out->event];
	if (*event == OP_NONE)
		OP_TRY(op_fragment_add_event(r->fragment, out->event, r->head, event));
	out->event = *event;
	OP_TRY(op_resolver_need_image(r, &out->application));
	return op_fragment_add_labels(r->fragment, position, &r->body->labels, &out->labels);
}

enum op_stack_end op_resolver_stack_end(const struct op_resolver *r, uint64_t stored)
{
	r->fragment->extended |= stored > OP_STACK_UNREAD;
	return stored > OP_STACK_UNREAD ? OP_STACK_UNCHECKED : (enum op_stack_end)stored;
}
