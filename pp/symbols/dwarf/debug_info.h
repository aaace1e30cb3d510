/* The DWARF of one placed file, looked up by the binary's addresses. */
#pragma once

#include "pp/symbols/binary.h"
#include "pp/symbols/elf/file.h"

struct op_debug_info;

/* Borrows the file. An error's cause is a phrase that does not repeat the path. */
OP_MUST_CHECK struct op_error *op_debug_info_open(const struct op_elf_file *file,
						  struct op_debug_info **out);
void op_debug_info_free(struct op_debug_info *info);
OP_DEFINE_SCOPED(op_debug_info)

/* The path and build-id of the file into which dwz moved what several binaries share, or NULL. */
const char *op_debug_info_supplement(struct op_debug_info *info, struct op_identity *identity);

/* Call once before any look-up. `supplement` is borrowed, and NULL if none is needed. */
OP_MUST_CHECK struct op_error *op_debug_info_index(struct op_debug_info *info,
						   const struct op_elf_file *supplement);

/* Where the file really is, which relative names in it start from. */
const char *op_debug_info_directory(const struct op_debug_info *info);

bool op_debug_info_position(struct op_debug_info *info, uint64_t vaddr,
			    struct op_source_position *out);

/* Takes an empty chain. */
OP_MUST_CHECK struct op_error *op_debug_info_chain(struct op_debug_info *info, uint64_t vaddr,
						   struct op_inline_chain *chain);

OP_MUST_CHECK struct op_error *op_debug_info_icf_group(struct op_debug_info *info, uint64_t vaddr,
						       struct op_icf_group **out);

/* Adds each .dwo file that the units name. */
OP_MUST_CHECK struct op_error *op_debug_info_split_files(struct op_debug_info *info,
							 struct op_companions *out);
