/* The DWARF of one placed file, looked up by the binary's addresses. */
#pragma once

#include "pp/symbols/binary.h"
#include "pp/symbols/elf_file.h"

struct op_source;

/* Borrows the file. An error's cause is a phrase that does not repeat the path. */
OP_MUST_CHECK struct op_error *op_source_open(const struct op_elf_file *file,
					      struct op_source **out);
void op_source_free(struct op_source *source);
OP_DEFINE_SCOPED(op_source)

/* The path and build-id of the file into which dwz moved what several binaries share, or NULL. */
const char *op_source_supplement(struct op_source *source, struct op_identity *identity);

/* Call once before any look-up. `supplement` is borrowed, and NULL if none is needed. */
OP_MUST_CHECK struct op_error *op_source_index(struct op_source *source,
					       const struct op_elf_file *supplement);

/* Where the file really is, which relative names in it start from. */
const char *op_source_directory(const struct op_source *source);

bool op_source_position(struct op_source *source, uint64_t vaddr, struct op_position *out);

/* Takes an empty chain. */
OP_MUST_CHECK struct op_error *op_source_chain(struct op_source *source, uint64_t vaddr,
					       struct op_inline_chain *chain);

OP_MUST_CHECK struct op_error *op_source_folded(struct op_source *source, uint64_t vaddr,
						struct op_folded **out);

/* Adds each .dwo file that the units name. */
OP_MUST_CHECK struct op_error *op_source_split_files(struct op_source *source,
						     struct op_companions *out);
