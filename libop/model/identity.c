#include "libop/model/identity.h"

#include <string.h>

void op_identity_set_build_id(struct op_identity *identity, const uint8_t *bytes, size_t size)
{
	memset(identity->build_id, 0, OP_BUILD_ID_MAX);
	identity->build_id_size = size < OP_BUILD_ID_MAX ? (uint8_t)size : OP_BUILD_ID_MAX;
	if (size)
		memcpy(identity->build_id, bytes, identity->build_id_size);
	if (size > OP_BUILD_ID_MAX) {
		const struct op_digest whole = op_digest_of(bytes, size);
		memcpy(identity->build_id + OP_BUILD_ID_MAX - sizeof whole, &whole, sizeof whole);
	}
}
