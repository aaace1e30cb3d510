/* Decompresses gzip, xz and zstd data in memory, choosing by the magic number. It serves kernel
 * modules, MiniDebugInfo and zstd debug sections. elfutils' dwelf_elf_begin() would take only whole
 * files, with no limit on the size. */
#pragma once

#include <stdbool.h>

#include "libop/base/buffer.h"

#define OP_COMPRESSION_MAGIC_BYTES 6

bool op_is_compressed(const uint8_t *bytes, size_t size);

/* Appends the decompressed bytes, and fails beyond 2 GiB. */
OP_MUST_CHECK struct op_error *op_decompress(const uint8_t *bytes, size_t size,
					     struct op_buffer *out);
