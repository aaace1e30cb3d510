/* Lists a profile's images with the names that reports give them. Where two sampled builds would
 * have the same name, each gets a suffix that tells them apart. */
#include <inttypes.h>

#include "pp/profile/load/steps.h"

enum {
	SUFFIX_BYTES = 4
};

struct walk {
	const struct op_profile *profile;
	bool *seen; /* by frame */
};

/* NOLINTNEXTLINE(readability-non-const-parameter): it is an op_leaf_visitor */
static struct op_error *mark_callers(void *argument, uint32_t *leaf)
{
	const struct walk *walk = argument;
	const struct op_frame *frames = walk->profile->frames.items;
	for (uint32_t at = *leaf; at != OP_NONE && !walk->seen[at]; at = frames[at].key.parent) {
		walk->seen[at] = true;
		walk->profile->images.items[frames[at].key.image].reached = true;
	}
	return NULL;
}

static struct op_error *mark_sampled(struct op_profile *profile)
{
	struct op_profile_image *images = profile->images.items;
	OP_VEC_EACH(count, &profile->counts) {
		images[count->key.image].reached = true;
		images[op_profile_owner(profile, count->key.context, count->key.image)].sampled =
			true;
	}
	OP_VEC_EACH(branch, &profile->branches)
		images[branch->key.from_image].reached = images[branch->key.to_image].reached =
			true;

	OP_AUTO_FREE bool *seen = calloc(profile->frames.count + 1, sizeof *seen);
	if (!seen)
		return op_error_no_memory();
	struct walk walk = { profile, seen };
	OP_VEC_EACH(stack, &op_profile_session(profile)->stacks)
		OP_TRY(mark_callers(&walk, &stack->key.leaf));
	if (profile->timeline.intervals.count || profile->timeline.waits.count)
		OP_TRY(op_load_visit_leaves(profile, mark_callers, &walk));
	for (size_t i = 0; i < profile->images.count; i++)
		images[i].sampled |= images[i].reached;
	return NULL;
}

static char *plain_name(const struct op_image *image)
{
	if (image->kind == OP_IMAGE_ANON)
		return op_text_format("anon (tgid:%" PRIu32 " range:0x%" PRIx64 "-0x%" PRIx64 ")",
				      image->tgid, image->low_vaddr, image->end_vaddr);
	if (image->kind == OP_IMAGE_VDSO)
		return strdup("[vdso]");
	return strdup(image->paths.count ? image->paths.items[0] : OP_NAME_UNKNOWN);
}

/* The suffix is the start of the build-id, which a reader can look up, if that tells the builds
 * apart; otherwise the start of the image's key. It has no space, which would break parsers. */
static struct op_error *add_suffix(const struct op_profile *profile, struct op_profile_image *image)
{
	const struct op_identity *identity = &image->recorded->identity;
	bool by_build_id = identity->build_id_size >= SUFFIX_BYTES;
	OP_VEC_EACH(other, &profile->images) /* builds share an id after prelinking or BOLT */
		if (other->shared && other != image &&
		    !memcmp(other->recorded->identity.build_id, identity->build_id, SUFFIX_BYTES))
			by_build_id = false;
	const struct op_digest key = op_image_key(image->recorded);
	char suffix[2 * SUFFIX_BYTES + 1];
	op_text_hex(by_build_id ? identity->build_id : key.bytes, SUFFIX_BYTES, suffix);
	OP_AUTO_FREE char *plain = image->full;
	image->full = op_text_format("%s#%s", plain, suffix);
	return image->full ? NULL : op_error_no_memory();
}

static struct op_error *find_shared_names(struct op_profile *profile)
{
	struct holder {
		struct op_digest key;
		struct op_profile_image *first;
	};
	OP_LOCAL_TABLE(struct holder) holders = { 0 };
	OP_VEC_EACH(image, &profile->images) {
		if (!image->sampled)
			continue;
		const struct op_digest key = op_digest_of(image->full, strlen(image->full));
		struct holder *holder = op_table_put(&holders, &key);
		if (!holder)
			return op_error_no_memory();
		if (holder->first)
			holder->first->shared = image->shared = true;
		holder->first = image;
	}
	return NULL;
}

struct op_error *op_load_images(struct op_profile *profile)
{
	const struct op_session *session = op_profile_session(profile);
	OP_TRY(op_vec_reserve(&profile->images, session->images.count));
	for (size_t i = 0; i < session->images.count; i++) {
		struct op_profile_image *image = &profile->images.items[profile->images.count++];
		*image = (struct op_profile_image){ .recorded = &session->images.items[i],
						    .key = session->image_ids.items[i].key,
						    .full = plain_name(&session->images.items[i]) };
		if (!image->full)
			return op_error_no_memory();
		OP_TRY(op_finder_note_image(profile->internal->finder, image->recorded));
	}
	OP_TRY(mark_sampled(profile));
	OP_TRY(find_shared_names(profile));
	OP_VEC_EACH(image, &profile->images)
		if (image->shared)
			OP_TRY(add_suffix(profile, image));
	return NULL;
}
