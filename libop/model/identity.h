/* An identity says whether two binaries are the same build. It is made from their contents and
 * never from a path or a time: two builds at one path differ, and one build at two paths is the
 * same. */
#pragma once

#include <stdbool.h>

#include "libop/base/digest.h"

#define OP_BUILD_ID_MAX 64

/* Every part may be absent, and unused bytes are zero, so identities compare with memcmp(). */
struct op_identity {
	uint8_t build_id[OP_BUILD_ID_MAX];
	uint8_t build_id_size;
	bool has_layout;
	bool has_content;
	struct op_digest layout;  /* of what the stored offsets are measured against */
	struct op_digest content; /* a build-id alone is not enough: two builds can share one */
};

/* An id longer than OP_BUILD_ID_MAX is kept as its first 48 bytes and the digest of all of it. */
void op_identity_set_build_id(struct op_identity *identity, const uint8_t *bytes, size_t size);

/* Whether a file could be checked against it. */
static inline bool op_identity_is_known(const struct op_identity *identity)
{
	return identity->build_id_size || identity->has_content;
}
