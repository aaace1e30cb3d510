#include "libop/store/format/format1.h"

static struct op_digest key_without_code(const struct op_image *image)
{
	struct op_image bare = { .kind = image->kind, .identity = image->identity };
	bare.identity.has_content = false;
	bare.identity.content = (struct op_digest){ 0 };
	return op_build_key(&bare);
}

struct op_error *op_format1_complete_identities(struct op_session *session)
{
	struct candidate {
		struct op_digest key;
		struct op_identity identity;
		bool ambiguous;
	};
	OP_LOCAL_TABLE(struct candidate) candidates = { 0 };
	OP_VEC_EACH(image, &session->images) {
		const struct op_identity *identity = &image->identity;
		if (!identity->build_id_size || !identity->has_layout || !identity->has_content)
			continue;
		const struct op_digest key = key_without_code(image);
		struct candidate *candidate = op_table_put(&candidates, &key);
		if (!candidate)
			return op_error_no_memory();
		candidate->ambiguous |=
			candidate->identity.has_content &&
			memcmp(&candidate->identity, identity, sizeof *identity) != 0;
		candidate->identity = *identity;
	}
	OP_VEC_EACH(image, &session->images) {
		const struct op_digest key = op_build_key(image);
		const struct candidate *candidate = op_table_find(&candidates, &key);
		if (candidate && !candidate->ambiguous)
			image->identity = candidate->identity;
	}
	return NULL;
}
