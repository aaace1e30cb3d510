/* Computes digests of the bytes that an ELF file loads, for identify.c. They leave out whatever
 * strip changes, so that a stripped file matches its original. Sessions store them, so what is
 * hashed must not change. */
#pragma once

#include "libop/elf/headers.h"

/* Of the loaded bytes that are executable or not writable, less the headers, and their addresses.
 * It identifies a file on its own. `segments` are all of the program headers. */
OP_MUST_CHECK struct op_error *op_elf_digest_content(const struct op_elf_input *input,
						     const struct op_elf_header *header,
						     const struct op_elf_parts *segments,
						     struct op_digest *out);

/* Of the executable segments alone, less the dynamic linker's tables at their start, and without
 * addresses, so that patchelf and prelink do not change it either. It tells apart files that share
 * a build-id. Of a segment of more than 32 MiB, that much is read, in evenly spread pieces. */
OP_MUST_CHECK struct op_error *op_elf_digest_code(const struct op_elf_input *input,
						  const struct op_elf_header *header,
						  const struct op_elf_parts *segments,
						  struct op_digest *out);
