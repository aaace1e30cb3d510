#include "libop/store/format/decode.h"

#include "libop/store/format/resolver.h"
#include "libop/store/format/rows.h"

#define TYPICAL_BRANCH_BYTES 8

/* In format 1, an offset in generated code is its address, with a count of its reuses above it. */
#define FORMAT1_ADDRESS_MASK ((UINT64_C(1) << 52) - 1)

struct decoder {
	struct op_resolver ids;
	struct op_fragment *fragment;
	const struct op_decode_setting *setting;
	const struct op_decode_request *request;
	struct op_ids contexts; /* the id of each that has been needed so far */
	struct op_ids wanted;   /* by image: 1 or 0, once the request has been asked */
};

static void decoder_release(struct decoder *d)
{
	op_resolver_release(&d->ids);
	op_ids_release(&d->contexts);
	op_ids_release(&d->wanted);
}

static struct op_error *forget_ids(struct decoder *d)
{
	OP_TRY(op_resolver_reset(&d->ids));
	return op_ids_reset(&d->contexts, d->fragment->contexts.count);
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
		struct op_context context;
		OP_TRY(op_resolver_get_context(&d->ids, *id, &context));
		context.span = bucket_of(d, *id);
		OP_TRY(op_session_add_context(d->request->body, &context, known));
	}
	*id = *known;
	return NULL;
}

static struct op_error *take_counts(struct decoder *d, struct op_packed_chunk chunk)
{
	struct op_count row = { .key = { d->fragment->base_offset, chunk.image, chunk.context } };
	OP_TRY(op_resolver_need_image(&d->ids, &row.key.image));
	OP_TRY(need_context(d, &row.key.context));
	const struct op_context *context = &d->fragment->contexts.items[chunk.context];
	struct op_ledger_row total = { .key = { d->setting->spans->items[context->span],
						d->ids.events.items[context->event],
						OP_LEDGER_STORED } };
	const uint64_t usual_period = op_cursor_varint(&chunk.rest) ^ d->fragment->base_period;
	struct op_session *body = d->request->body;
	while (chunk.rest.left) {
		/* Several at a time, so that their cache misses in the table overlap. */
		struct op_count batch[16];
		size_t count = 0;
		for (; count < OP_COUNT_OF(batch) && chunk.rest.left; count++) {
			row.key.offset += op_cursor_varint(&chunk.rest);
			row.tally = op_get_tally(&chunk.rest, usual_period);
			total.value += row.tally.samples;
			batch[count] = row;
			if (body->counts.count)
				op_table_fetch_slot(&body->counts, &batch[count].key);
		}
		for (size_t i = 0; i < count; i++)
			OP_TRY(op_session_add_count(body, &batch[i]));
	}
	OP_TRY(op_resolver_check(&chunk.rest));
	return op_session_add_to_ledger(d->setting->counted, &total);
}

/* Reads what follows a branch's source. */
static struct op_error *get_branch(struct decoder *d, struct op_cursor *in, struct op_branch *row)
{
	const uint32_t flags = (uint32_t)op_get_below(in, UINT64_C(2) * OP_BRANCH_HAS_CALLER);
	row->key.flags = flags & ~OP_BRANCH_STORAGE_FLAGS;
	if (flags & OP_BRANCH_ELSEWHERE) {
		row->key.to_image = (uint32_t)op_get_below(in, d->ids.images.count);
		OP_TRY(op_resolver_need_image(&d->ids, &row->key.to_image));
	}
	row->key.to = row->key.from + (uint64_t)op_cursor_signed_varint(in);
	if (flags & OP_BRANCH_HAS_RUN)
		row->key.run_end = row->key.to + op_cursor_varint(in);
	row->taken = flags & OP_BRANCH_ONCE ? 1 : op_cursor_varint(in);
	row->count = flags & OP_BRANCH_SCALED ? op_cursor_varint(in) : row->taken;
	if (flags & OP_BRANCH_JUDGED) {
		row->judged = op_cursor_varint(in);
		row->mispredicted = op_cursor_varint(in);
	}
	if (!(flags & OP_BRANCH_HAS_CALLER))
		return NULL;
	OP_TRY(op_resolver_read_frames(&d->ids));
	row->key.caller = (uint32_t)op_get_below(in, d->ids.stored_frames.count);
	OP_TRY(op_resolver_check(in));
	return op_resolver_need_frame(&d->ids, &row->key.caller);
}

static struct op_error *take_branches(struct decoder *d, struct op_packed_chunk chunk)
{
	OP_TRY(op_resolver_need_image(&d->ids, &chunk.image));
	OP_TRY(need_context(d, &chunk.context));
	for (uint64_t from = 0; chunk.rest.left;) {
		from += op_cursor_varint(&chunk.rest);
		struct op_branch row = { .key = { .from = from,
						  .from_image = chunk.image,
						  .to_image = chunk.image,
						  .context = chunk.context } };
		OP_TRY(get_branch(d, &chunk.rest, &row));
		OP_TRY(op_session_add_branch(d->request->body, &row));
	}
	return op_resolver_check(&chunk.rest);
}

static struct op_error *take_stacks(struct decoder *d, struct op_packed_chunk chunk)
{
	struct op_cursor *in = &chunk.rest;
	OP_TRY(op_resolver_read_frames(&d->ids));
	OP_TRY(need_context(d, &chunk.context));
	const uint64_t usual_period = op_cursor_varint(in) ^ d->fragment->base_period;
	for (uint32_t leaf = 0; in->left;) {
		leaf += (uint32_t)op_get_below(in, d->ids.stored_frames.count - leaf);
		struct op_stack row = { .key = { .leaf = leaf, .context = chunk.context } };
		row.key.end = op_get_u32(in);
		if (d->fragment->version > 1) { /* the lowest bit says that it is folded */
			row.key.reach = row.key.end & 1 ? op_get_u32(in) : 0;
			row.key.end >>= 1;
		}
		row.key.end = op_resolver_stack_end(&d->ids, row.key.end);
		row.tally = op_get_tally(in, usual_period);
		OP_TRY(op_resolver_check(in));
		if (d->setting->lost && d->setting->lost->count) {
			uint32_t image = d->ids.stored_frames.items[leaf].key.image;
			OP_TRY(op_resolver_need_image(&d->ids, &image));
			const struct op_digest build =
				op_build_key(&d->request->body->images.items[image]);
			if (op_table_find(d->setting->lost, &build))
				continue;
		}
		OP_TRY(op_resolver_need_frame(&d->ids, &row.key.leaf));
		OP_TRY(op_session_add_stack(d->request->body, &row));
	}
	return op_resolver_check(in);
}

static struct op_error *get_symbols(struct op_cursor *in, uint32_t version, struct op_image *image)
{
	uint64_t displacement = 0;
	uint64_t address_mask = UINT64_MAX;
	if (image->kind == OP_IMAGE_ANON && version == 1) {
		address_mask = FORMAT1_ADDRESS_MASK;
	} else if (image->kind == OP_IMAGE_ANON) {
		const uint64_t zero_bits = op_get_below(in, 64);
		displacement = op_cursor_varint(in) << zero_bits;
	}
	for (uint64_t at = 0; in->left;) {
		/* Out of order, each would move all the others. */
		const uint64_t step = op_cursor_varint(in);
		if (__builtin_add_overflow(at, step, &at))
			return op_format_malformed();
		const uint64_t size = op_cursor_varint(in);
		OP_TRY(op_image_add_moved_symbol(image, at + displacement, at & address_mask, size,
						 op_cursor_string(in)));
	}
	return op_resolver_check(in);
}

static struct op_error *take_saved(struct decoder *d, struct op_packed_chunk chunk)
{
	struct op_session *into = d->request->saved ? d->request->saved : d->request->body;
	OP_TRY(op_resolver_add_image(&d->ids, chunk.image, into, &chunk.image));
	struct op_image *image = &into->images.items[chunk.image];
	if (chunk.type == OP_CHUNK_CONTENTS) {
		if (!image->contents.size)
			op_buffer_append(&image->contents, chunk.rest.at, chunk.rest.left);
		return op_buffer_check(&image->contents);
	}
	return get_symbols(&chunk.rest, d->fragment->version, image);
}

static bool is_requested(const struct op_decode_request *request,
			 const struct op_packed_chunk *chunk)
{
	if (chunk->type == OP_CHUNK_STACKS)
		return request->stacks;
	if (request->one_image && chunk->image != request->image)
		return false;
	if (chunk->type == OP_CHUNK_BRANCHES)
		return request->branches;
	return request->counts || (request->symbols && chunk->type != OP_CHUNK_COUNTS);
}

static struct op_error *take_chunk(struct decoder *d, const struct op_packed_chunk *chunk)
{
	if (d->request->wants_build && chunk->image != OP_NONE) {
		uint32_t *wanted = &d->wanted.items[chunk->image];
		if (*wanted == OP_NONE) {
			OP_LOCAL(op_image) image = { 0 };
			OP_TRY(op_fragment_get_image(d->fragment, chunk->image, &image));
			*wanted =
				d->request->wants_build(d->request->argument, op_build_key(&image));
		}
		if (!*wanted)
			return NULL;
	}
	if (chunk->context == OP_NONE)
		return take_saved(d, *chunk);
	const uint32_t span = bucket_of(d, chunk->context);
	if (span == OP_NONE)
		return NULL;
	bool emptied = false;
	if (d->request->before_chunk)
		OP_TRY(d->request->before_chunk(d->request->argument, span, &emptied));
	if (emptied)
		OP_TRY(forget_ids(d));
	if (chunk->type == OP_CHUNK_COUNTS)
		return take_counts(d, *chunk);
	return chunk->type == OP_CHUNK_STACKS ? take_stacks(d, *chunk) : take_branches(d, *chunk);
}

struct op_error *op_decode(struct op_fragment *fragment, const struct op_decode_setting *setting,
			   const struct op_decode_request *request)
{
	OP_LOCAL(decoder) d = {
		.ids = { .fragment = fragment, .head = setting->head, .body = request->body },
		.fragment = fragment,
		.setting = setting,
		.request = request
	};
	OP_TRY(forget_ids(&d));
	OP_TRY(op_ids_reset(&d.wanted, request->wants_build ? d.ids.images.count : 0));
	OP_VEC_EACH(chunk, &fragment->packed)
		if (is_requested(request, chunk))
			OP_TRY(take_chunk(&d, chunk));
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
		samples += op_get_tally(&in, 0).samples;
	}
	return samples;
}
