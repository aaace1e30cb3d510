/* A session has one image for each path that a build ran from. This decides which of those copies
 * a report shows as one image, and moves their rows to the first of them.
 *
 * A program is what the user ran, so two paths are two programs. A library is the same library
 * wherever it lay, unless it had another file name. */
#include "libop/model/merge.h"
#include "libop/store/format/format1.h"
#include "pp/profile/load/steps.h"

struct first_copy {
	struct op_digest key;
	uint32_t image;
};

typedef OP_TABLE(struct first_copy) first_copies;

/* Replaces *image with the first that had this key. */
static struct op_error *find_first(first_copies *firsts, struct op_digest key, uint32_t *image)
{
	const size_t known = firsts->count;
	struct first_copy *first = op_table_put(firsts, &key);
	if (!first)
		return op_error_no_memory();
	if (firsts->count > known)
		first->image = *image;
	*image = first->image;
	return NULL;
}

static struct op_error *move_leaf(void *transfer, uint32_t *leaf)
{
	return op_transfer_frame(transfer, leaf);
}

static struct op_error *move_rows(struct op_profile *profile, const struct op_ids *targets)
{
	struct op_session *session = op_profile_session(profile);
	OP_LOCAL(op_session) moved = { 0 };
	OP_LOCAL(op_transfer) transfer = { .into = &moved, .from = session };
	OP_TRY(op_transfer_begin(&transfer));
	memcpy(transfer.images.items, targets->items, targets->count * sizeof *targets->items);
	for (uint32_t id = 0; id < session->contexts.count; id++)
		transfer.contexts.items[id] = id;
	OP_VEC_EACH(row, &session->counts)
		OP_TRY(op_transfer_count(&transfer, *row));
	OP_VEC_EACH(row, &session->stacks)
		OP_TRY(op_transfer_stack(&transfer, *row));
	OP_VEC_EACH(row, &session->branches)
		OP_TRY(op_transfer_branch(&transfer, *row));
	OP_TRY(op_load_visit_leaves(profile, move_leaf, &transfer));
	OP_SWAP(session->counts, moved.counts);
	OP_SWAP(session->frames, moved.frames);
	OP_SWAP(session->stacks, moved.stacks);
	OP_SWAP(session->branches, moved.branches);
	op_profile_update(profile);
	OP_VEC_EACH(context, &profile->contexts)
		OP_TRY(op_transfer_image(&transfer, &context->application));
	return NULL;
}

/* By image: whether chosen samples are of it as a program, or in it. */
enum use {
	UNUSED,
	LIBRARY,
	PROGRAM
};

static void find_uses(const struct op_session *session, uint8_t *uses)
{
	OP_VEC_EACH(frame, &session->frames)
		uses[frame->key.image] = LIBRARY;
	OP_VEC_EACH(branch, &session->branches)
		uses[branch->key.from_image] = uses[branch->key.to_image] = LIBRARY;
	OP_VEC_EACH(count, &session->counts)
		uses[count->key.image] = LIBRARY;
	OP_VEC_EACH(count, &session->counts) {
		const uint32_t program =
			session->contexts.items[count->key.context].key.application;
		if (program != OP_NONE)
			uses[program] = PROGRAM;
	}
}

static struct op_digest shown_key(const struct op_image *image, enum use use, bool by_build)
{
	const char *path = by_build ? "" : image->paths.items[0];
	const char *name = use == PROGRAM ? path : op_text_base_name(path);
	const struct op_digest parts[] = { op_build_key(image), op_digest_of(name, strlen(name)) };
	return op_digest_of(parts, sizeof parts);
}

struct op_error *op_load_join_copies(struct op_profile *profile,
				     const struct op_profile_request *request)
{
	struct op_session *session = op_profile_session(profile);
	__attribute__((cleanup(op_table_drop))) first_copies firsts = { 0 };
	OP_LOCAL(op_ids) targets = { 0 };
	OP_TRY(op_format1_complete_identities(session));
	for (uint32_t id = 0; id < session->images.count; id++) {
		OP_TRY(op_vec_push(&targets, id));
		OP_TRY(find_first(&firsts, op_build_key(&session->images.items[id]),
				  &targets.items[id]));
	}
	if (firsts.count == targets.count)
		return NULL;

	/* Any copy's path may lead to the file, and any copy may have had its symbols saved. */
	struct op_image *const images = session->images.items;
	for (size_t i = 0; i < targets.count; i++)
		if (targets.items[i] != i)
			OP_TRY(op_image_absorb(&images[targets.items[i]], &images[i]));
	for (size_t i = 0; i < targets.count; i++)
		if (targets.items[i] != i)
			OP_TRY(op_image_absorb(&images[i], &images[targets.items[i]]));

	OP_AUTO_FREE uint8_t *uses = calloc(targets.count + 1, sizeof *uses);
	if (!uses)
		return op_error_no_memory();
	find_uses(session, uses);
	for (uint32_t id = 0; id < targets.count; id++) {
		targets.items[id] = id;
		if (uses[id] != UNUSED)
			OP_TRY(find_first(&firsts,
					  shown_key(&images[id], uses[id], request->by_build),
					  &targets.items[id]));
	}
	return move_rows(profile, &targets);
}
