/* The compression that kernel modules and MiniDebugInfo come in: gzip, xz and zstd. */
#pragma once

#include <stdbool.h>

#include "libop/base/buffer.h"

#define OP_COMPRESSION_MAGIC_BYTES 6

bool op_is_compressed(const uint8_t *bytes, size_t size);

/* Appends the unpacked bytes, and fails beyond 2 GiB. */
OP_MUST_CHECK struct op_error *op_decompress(const uint8_t *bytes, size_t size,
					     struct op_buffer *out);
