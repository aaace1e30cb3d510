#include "libop/base/digest.h"

#include <endian.h>

/* Compiled in, so that a board needs no further library. */
#define XXH_INLINE_ALL
#include <xxhash.h>

static struct op_digest canonical(XXH128_hash_t hash)
{
	XXH128_canonical_t ordered;
	XXH128_canonicalFromHash(&ordered, hash);
	struct op_digest digest;
	memcpy(digest.bytes, ordered.digest, sizeof digest.bytes);
	return digest;
}

struct op_digest op_digest_of(const void *bytes, size_t size)
{
	return canonical(XXH3_128bits(bytes, size));
}

uint64_t op_checksum_of(const void *bytes, size_t size)
{
	return XXH3_64bits(bytes, size);
}

uint32_t op_short_checksum_of(const void *bytes, size_t size)
{
	return XXH32(bytes, size, 0);
}

struct op_hasher *op_hasher_new(void)
{
	XXH3_state_t *state = XXH3_createState();
	if (state)
		XXH3_128bits_reset(state);
	return (struct op_hasher *)state;
}

void op_hasher_free(struct op_hasher *hasher)
{
	XXH3_freeState((XXH3_state_t *)hasher);
}

void op_hasher_add(struct op_hasher *hasher, const void *bytes, size_t size)
{
	XXH3_128bits_update((XXH3_state_t *)hasher, bytes, size);
}

void op_hasher_add_u64(struct op_hasher *hasher, uint64_t value)
{
	const uint64_t stored = htole64(value);
	op_hasher_add(hasher, &stored, sizeof stored);
}

struct op_digest op_hasher_digest(const struct op_hasher *hasher)
{
	return canonical(XXH3_128bits_digest((const XXH3_state_t *)hasher));
}
