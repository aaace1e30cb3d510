#include "libop/store/format/format1.h"

#include "libop/store/format/rows.h"

/* In an offset in generated code, the bits above these count how often the address was reused. */
#define ADDRESS_MASK ((UINT64_C(1) << 52) - 1)

void op_format1_complete_event(struct op_event *event)
{
	if (event->sampling == OP_SAMPLING_TRACE && event->count > 1)
		event->weight = OP_WEIGHT_PERIOD;
}

size_t op_format1_get_labels(struct op_cursor *in, struct op_label *out)
{
	static const enum op_label_key keys[] = { OP_LABEL_TGID, OP_LABEL_TID, OP_LABEL_CPU };
	size_t count = 0;
	for (size_t i = 0; i < OP_COUNT_OF(keys); i++) {
		const uint32_t number = op_get_optional(in, OP_NONE);
		if (number != OP_NONE)
			out[count++] = (struct op_label){ keys[i], number, NULL };
	}
	return count;
}

void op_format1_get_stack_end(struct op_cursor *in, struct op_stack_key *key)
{
	key->end = op_get_u32(in);
}

uint64_t op_format1_symbol_address(const struct op_image *image, uint64_t offset)
{
	return image->kind == OP_IMAGE_ANON ? offset & ADDRESS_MASK : offset;
}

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
