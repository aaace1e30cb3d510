#include "libop/store/format/decode.h"

#include "libop/store/format/rows.h"

#define TYPICAL_BRANCH_BYTES 8

struct stored_frame {
	struct op_frame_key key; /* by positions in the fragment */
	uint32_t depth;
};

struct decoder {
	struct op_fragment *fragment;
	const struct op_decode_setting *setting;
	const struct op_decode_intake *intake;
	OP_VEC(struct stored_frame) stored_frames;
	OP_VEC(uint32_t) chain;

	/* The id of each row that has been needed so far. */
	struct op_ids events, images, contexts, frames;
	struct op_ids wanted; /* by image: 1 or 0, once the intake has been asked */
};

static void decoder_release(struct decoder *d)
{
	op_vec_release(&d->stored_frames);
	op_vec_release(&d->chain);
	op_ids_release(&d->events);
	op_ids_release(&d->images);
	op_ids_release(&d->contexts);
	op_ids_release(&d->frames);
	op_ids_release(&d->wanted);
}

static struct op_error *forget_ids(struct decoder *d)
{
	OP_TRY(op_ids_reset(&d->images, d->fragment->rows[OP_CHUNK_IMAGES].count));
	OP_TRY(op_ids_reset(&d->contexts, d->fragment->contexts.count));
	return op_ids_reset(&d->frames, d->stored_frames.count);
}

static struct op_error *check(const struct op_cursor *in)
{
	return in->failed ? op_format_malformed() : NULL;
}

/* A frame is three numbers, and the last byte of each is below 0x80. */
static size_t count_frames(struct op_cursor in)
{
	size_t numbers = 0;
	while (in.left)
		numbers += op_cursor_u8(&in) < 0x80;
	return numbers / 3;
}

static struct op_error *read_frames(struct decoder *d)
{
	const struct op_cursor all = d->fragment->frames;
	if (all.left > OP_MOST_ROWS && count_frames(all) > OP_MOST_ROWS)
		return op_format_malformed();
	for (struct op_cursor in = all; in.left;) {
		const uint32_t position = (uint32_t)d->stored_frames.count;
		const uint32_t back = (uint32_t)op_get_below(&in, position + 1);
		struct stored_frame frame = { .key.parent = back ? position - back : OP_NONE };
		frame.key.image =
			(uint32_t)op_get_below(&in, d->fragment->rows[OP_CHUNK_IMAGES].count);
		frame.key.offset = op_cursor_varint(&in);
		frame.depth = back ? d->stored_frames.items[position - back].depth + 1 : 1;
		if (in.failed || frame.depth > OP_MOST_STACK_DEPTH)
			return op_format_malformed();
		OP_TRY(op_vec_push(&d->stored_frames, frame));
	}
	return NULL;
}

static struct op_error *add_image(struct decoder *d, uint32_t position, struct op_session *into,
				  uint32_t *id)
{
	OP_LOCAL(op_image) image = { 0 };
	OP_TRY(op_fragment_get_image(d->fragment, position, &image));
	return op_session_add_image(into, &image, id);
}

/* These three replace a position in the fragment with an id in the body. */
static struct op_error *need_image(struct decoder *d, uint32_t *id)
{
	if (*id == OP_NONE)
		return NULL;
	uint32_t *known = &d->images.items[*id];
	if (*known == OP_NONE)
		OP_TRY(add_image(d, *id, d->intake->body, known));
	*id = *known;
	return NULL;
}

static uint32_t bucket_of(const struct decoder *d, uint32_t context)
{
	const uint32_t span = d->setting->spans->items[d->fragment->contexts.items[context].span];
	return d->setting->buckets && span != OP_NONE ? d->setting->buckets->items[span] : span;
}

static struct op_error *need_context(struct decoder *d, uint32_t *id)
{
	uint32_t *known = &d->contexts.items[*id];
	if (*known == OP_NONE) {
		struct op_context context = d->fragment->contexts.items[*id];
		uint32_t *event = &d->events.items[context.event];
		if (*event == OP_NONE)
			OP_TRY(op_fragment_add_event(d->fragment, context.event, d->setting->head,
						     event));
		context.event = *event;
		context.span = bucket_of(d, *id);
		OP_TRY(need_image(d, &context.application));
		OP_TRY(op_session_add_context(d->intake->body, &context, known));
	}
	*id = *known;
	return NULL;
}

static struct op_error *need_frame(struct decoder *d, uint32_t *id)
{
	const struct stored_frame *const frames = d->stored_frames.items;
	uint32_t *const known = d->frames.items;
	for (uint32_t at = *id; at != OP_NONE && known[at] == OP_NONE; at = frames[at].key.parent)
		OP_TRY(op_vec_push(&d->chain, at));
	while (d->chain.count) {
		const uint32_t at = d->chain.items[--d->chain.count];
		struct op_frame_key frame = frames[at].key;
		if (frame.parent != OP_NONE)
			frame.parent = known[frame.parent];
		OP_TRY(need_image(d, &frame.image));
		OP_TRY(op_session_add_frame(d->intake->body, &frame, &known[at]));
	}
	*id = known[*id];
	return NULL;
}

static struct op_tally get_tally(struct op_cursor *in, uint64_t usual_period)
{
	const uint64_t word = op_cursor_varint(in);
	const uint64_t excess = word & 1 ? (uint64_t)op_cursor_signed_varint(in) : 0;
	return (struct op_tally){ word >> 1, (word >> 1) * usual_period + excess };
}

static struct op_error *take_counts(struct decoder *d, struct op_packed_chunk chunk)
{
	struct op_count row = { .key = { .image = chunk.image, .context = chunk.context } };
	OP_TRY(need_image(d, &row.key.image));
	OP_TRY(need_context(d, &row.key.context));
	const struct op_context *context = &d->fragment->contexts.items[chunk.context];
	struct op_ledger_row total = { .key = { d->setting->spans->items[context->span],
						d->events.items[context->event],
						OP_LEDGER_STORED } };
	const uint64_t usual_period = op_cursor_varint(&chunk.rest);
	while (chunk.rest.left) {
		row.key.offset += op_cursor_varint(&chunk.rest);
		row.tally = get_tally(&chunk.rest, usual_period);
		total.value += row.tally.samples;
		OP_TRY(op_session_add_count(d->intake->body, &row));
	}
	OP_TRY(check(&chunk.rest));
	return op_session_add_to_ledger(d->setting->audit, &total);
}

static struct op_error *take_branches(struct decoder *d, struct op_packed_chunk chunk)
{
	struct op_cursor *in = &chunk.rest;
	OP_TRY(need_image(d, &chunk.image));
	OP_TRY(need_context(d, &chunk.context));
	for (uint64_t from = 0; in->left;) {
		from += op_cursor_varint(in);
		const uint32_t flags = (uint32_t)op_get_below(in, UINT64_C(2) * OP_BRANCH_JUDGED);
		struct op_branch row = { .key = { .from = from,
						  .from_image = chunk.image,
						  .to_image = chunk.image,
						  .context = chunk.context,
						  .flags = flags & OP_BRANCH_FLAG_BITS } };
		if (flags & OP_BRANCH_ELSEWHERE) {
			row.key.to_image = (uint32_t)op_get_below(in, d->images.count);
			OP_TRY(need_image(d, &row.key.to_image));
		}
		row.key.to = from + (uint64_t)op_cursor_signed_varint(in);
		if (flags & OP_BRANCH_HAS_RUN)
			row.key.run_end = row.key.to + op_cursor_varint(in);
		row.taken = op_cursor_varint(in);
		if (flags & OP_BRANCH_JUDGED) {
			row.judged = op_cursor_varint(in);
			row.mispredicted = op_cursor_varint(in);
		}
		OP_TRY(op_session_add_branch(d->intake->body, &row));
	}
	return check(in);
}

static struct op_error *take_stacks(struct decoder *d, struct op_packed_chunk chunk)
{
	struct op_cursor *in = &chunk.rest;
	OP_TRY(need_context(d, &chunk.context));
	const uint64_t usual_period = op_cursor_varint(in);
	for (uint32_t leaf = 0; in->left;) {
		leaf += (uint32_t)op_get_below(in, d->stored_frames.count - leaf);
		struct op_stack row = { .key = { .leaf = leaf, .context = chunk.context } };
		row.key.end = op_get_u32(in);
		if (d->fragment->version > 1) {
			row.key.reach = row.key.end & 1 ? op_get_u32(in) : 0;
			row.key.end >>= 1;
		}
		if (row.key.end > OP_STACK_UNREAD) {
			row.key.end = OP_STACK_UNCHECKED;
			d->fragment->extended = true;
		}
		row.tally = get_tally(in, usual_period);
		OP_TRY(check(in));
		if (d->setting->lost && d->setting->lost->count) {
			uint32_t image = d->stored_frames.items[leaf].key.image;
			OP_TRY(need_image(d, &image));
			const struct op_digest build =
				op_build_key(&d->intake->body->images.items[image]);
			if (op_table_find(d->setting->lost, &build))
				continue;
		}
		OP_TRY(need_frame(d, &row.key.leaf));
		OP_TRY(op_session_add_stack(d->intake->body, &row));
	}
	return check(in);
}

static struct op_error *take_saved(struct decoder *d, struct op_packed_chunk chunk)
{
	struct op_session *into = d->intake->saved ? d->intake->saved : d->intake->body;
	OP_TRY(add_image(d, chunk.image, into, &chunk.image));
	struct op_image *image = &into->images.items[chunk.image];
	if (chunk.type == OP_CHUNK_CONTENTS) {
		if (!image->contents.size)
			op_buffer_append(&image->contents, chunk.rest.at, chunk.rest.left);
		return op_buffer_check(&image->contents);
	}
	for (uint64_t offset = 0; chunk.rest.left;) {
		/* Out of order, each would move all the others. */
		const uint64_t step = op_cursor_varint(&chunk.rest);
		if (__builtin_add_overflow(offset, step, &offset))
			return op_format_malformed();
		const uint64_t size = op_cursor_varint(&chunk.rest);
		OP_TRY(op_image_add_symbol(image, offset, size, op_cursor_string(&chunk.rest)));
	}
	return check(&chunk.rest);
}

static struct op_error *is_wanted(struct decoder *d, const struct op_packed_chunk *chunk, bool *out)
{
	const struct op_decode_intake *intake = d->intake;
	if (chunk->type == OP_CHUNK_STACKS) {
		*out = intake->stacks;
		return NULL;
	}
	*out = (chunk->type == OP_CHUNK_BRANCHES ? intake->branches : intake->counts) &&
	       (!intake->one_image || chunk->image == intake->image);
	if (!*out || !intake->wants_build)
		return NULL;
	uint32_t *wanted = &d->wanted.items[chunk->image];
	if (*wanted == OP_NONE) {
		OP_LOCAL(op_image) image = { 0 };
		OP_TRY(op_fragment_get_image(d->fragment, chunk->image, &image));
		*wanted = intake->wants_build(intake->argument, op_build_key(&image));
	}
	*out = *wanted;
	return NULL;
}

static struct op_error *take_chunk(struct decoder *d, const struct op_packed_chunk *chunk)
{
	if (chunk->context == OP_NONE)
		return take_saved(d, *chunk);
	const uint32_t span = bucket_of(d, chunk->context);
	if (span == OP_NONE)
		return NULL;
	bool emptied = false;
	if (d->intake->before_chunk)
		OP_TRY(d->intake->before_chunk(d->intake->argument, span, &emptied));
	if (emptied)
		OP_TRY(forget_ids(d));
	if (chunk->type == OP_CHUNK_COUNTS)
		return take_counts(d, *chunk);
	return chunk->type == OP_CHUNK_STACKS ? take_stacks(d, *chunk) : take_branches(d, *chunk);
}

struct op_error *op_decode(struct op_fragment *fragment, const struct op_decode_setting *setting,
			   const struct op_decode_intake *intake)
{
	OP_LOCAL(decoder) d = { .fragment = fragment, .setting = setting, .intake = intake };
	if (intake->stacks)
		OP_TRY(read_frames(&d));
	OP_TRY(op_ids_reset(&d.events, fragment->rows[OP_CHUNK_EVENTS].count));
	OP_TRY(forget_ids(&d));
	OP_TRY(op_ids_reset(&d.wanted, intake->wants_build ? d.images.count : 0));
	OP_VEC_EACH(chunk, &fragment->packed) {
		bool wanted = false;
		OP_TRY(is_wanted(&d, chunk, &wanted));
		if (wanted)
			OP_TRY(take_chunk(&d, chunk));
	}
	return NULL;
}

uint64_t op_decode_size(const struct op_packed_chunk *chunk)
{
	struct op_cursor in = chunk->rest;
	if (chunk->type != OP_CHUNK_COUNTS)
		return chunk->type == OP_CHUNK_BRANCHES ? in.left / TYPICAL_BRANCH_BYTES : 0;
	uint64_t samples = 0;
	for (op_cursor_varint(&in); in.left;) {
		op_cursor_varint(&in);
		samples += get_tally(&in, 0).samples;
	}
	return samples;
}
