/* Hashes from xxHash, for identities and checksums. Results are the same on every machine, and are
 * stored. They tell builds apart and detect damage, but do not resist a forger. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "libop/base/error.h"

struct op_digest {
	uint8_t bytes[16]; /* XXH3-128 in its canonical order */
};

struct op_digest op_digest_of(const void *bytes, size_t size);
uint64_t op_checksum_of(const void *bytes, size_t size); /* XXH3-64 */

/* XXH32, which a 32-bit board computes many times faster than the others. */
uint32_t op_short_checksum_of(const void *bytes, size_t size);

/* A digest of bytes that come in pieces. */
struct op_hasher;

struct op_hasher *op_hasher_new(void); /* NULL without memory */
void op_hasher_free(struct op_hasher *hasher);
OP_DEFINE_SCOPED(op_hasher)

void op_hasher_add(struct op_hasher *hasher, const void *bytes, size_t size);
void op_hasher_add_u64(struct op_hasher *hasher, uint64_t value); /* as 8 little-endian bytes */
struct op_digest op_hasher_digest(const struct op_hasher *hasher);
