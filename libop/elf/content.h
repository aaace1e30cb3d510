/* Computes digests of the bytes that an ELF file loads, for identify.c. They leave out whatever
 * strip changes, so that a stripped file matches its original. Sessions store them, so what is
 * hashed must not change. */
#pragma once

#include "libop/elf/headers.h"

enum op_elf_digest_kind {
	/* The loaded bytes that are executable or not writable, less the headers, and their
	 * addresses. It identifies a file on its own. */
	OP_ELF_READ_ONLY,
	/* The executable segments alone, less the dynamic linker's tables at their start, and
	 * without addresses, so that patchelf and prelink do not change it either. It tells apart
	 * files that share a build-id. Of a larger segment, 32 MiB is read, evenly spread. */
	OP_ELF_CODE,
};

OP_MUST_CHECK struct op_error *op_elf_digest(const struct op_elf_headers *elf,
					     enum op_elf_digest_kind kind, struct op_digest *out);
