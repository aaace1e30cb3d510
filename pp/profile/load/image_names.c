/* What reports call each image. */
#include <inttypes.h>

#include "pp/profile/load/steps.h"

enum {
	MARK_BYTES = 4
};

static struct op_error *mark_sampled(struct op_profile *profile)
{
	const struct op_session *session = &profile->session;
	struct op_image_name *names = profile->image_names;
	OP_VEC_EACH(count, &session->counts) {
		names[count->key.image].reached = true;
		names[op_profile_owner(profile, count->key.context, count->key.image)].sampled =
			true;
	}
	OP_VEC_EACH(branch, &session->branches)
		names[branch->key.from_image].reached = names[branch->key.to_image].reached = true;

	OP_AUTO_FREE bool *seen = calloc(session->frames.count + 1, sizeof *seen);
	if (!seen)
		return op_error_no_memory();
	OP_VEC_EACH(stack, &session->stacks)
		for (uint32_t at = stack->key.leaf; at != OP_NONE && !seen[at];
		     at = session->frames.items[at].key.parent) {
			seen[at] = true;
			names[session->frames.items[at].key.image].reached = true;
		}
	for (size_t i = 0; i < session->images.count; i++)
		names[i].sampled |= names[i].reached;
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

/* The start of the build-id, which a reader can look for, where that is what tells builds apart.
 * It is joined on without a space, which would break parsers. */
static struct op_error *add_mark(const struct op_image *image, bool id_is_shared, char **name)
{
	const struct op_identity *identity = &image->identity;
	const struct op_digest key = op_image_key(image);
	const bool by_build_id = identity->build_id_size >= MARK_BYTES && !id_is_shared;
	char mark[2 * MARK_BYTES + 1];
	op_text_hex(by_build_id ? identity->build_id : key.bytes, MARK_BYTES, mark);
	char *marked = op_text_format("%s#%s", *name, mark);
	if (!marked)
		return op_error_no_memory();
	free(*name);
	*name = marked;
	return NULL;
}

/* As after prelinking or BOLT. */
static bool shares_build_id(const struct op_profile *profile, const struct op_image *image)
{
	const struct op_image *images = profile->session.images.items;
	for (size_t i = 0; i < profile->session.images.count; i++)
		if (profile->image_names[i].shared && &images[i] != image &&
		    !memcmp(images[i].identity.build_id, image->identity.build_id, MARK_BYTES))
			return true;
	return false;
}

static struct op_error *find_shared_names(struct op_profile *profile)
{
	struct holder {
		struct op_digest key;
		struct op_image_name *first;
	};
	OP_LOCAL_TABLE(struct holder) holders = { 0 };
	for (size_t i = 0; i < profile->session.images.count; i++) {
		struct op_image_name *name = &profile->image_names[i];
		if (!name->sampled)
			continue;
		const struct op_digest key = op_digest_of(name->full, strlen(name->full));
		struct holder *holder = op_table_put(&holders, &key);
		if (!holder)
			return op_error_no_memory();
		if (holder->first)
			holder->first->shared = name->shared = true;
		holder->first = name;
	}
	return NULL;
}

struct op_error *op_load_image_names(struct op_profile *profile)
{
	const struct op_image *images = profile->session.images.items;
	const size_t count = profile->session.images.count;
	struct op_image_name *names = calloc(count + 1, sizeof *names);
	if (!names)
		return op_error_no_memory();
	profile->image_names = names;
	OP_TRY(mark_sampled(profile));
	for (size_t i = 0; i < count; i++) {
		names[i].full = plain_name(&images[i]);
		if (!names[i].full)
			return op_error_no_memory();
	}

	OP_TRY(find_shared_names(profile));
	for (size_t i = 0; i < count; i++) {
		if (names[i].shared)
			OP_TRY(add_mark(&images[i], shares_build_id(profile, &images[i]),
					&names[i].full));
		const char *base = op_text_base_name(names[i].full);
		OP_TRY(op_text_set(&names[i].brief, *base ? base : names[i].full));
	}
	return NULL;
}
