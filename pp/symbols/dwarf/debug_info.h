/* The DWARF of one placed file: gives the source line and the inlined calls at an address of the
 * binary. Call op_debug_info_open(), find the dwz file if op_debug_info_supplement() names one,
 * call op_debug_info_index(), and then look addresses up.
 *
 * libdw parses the DWARF, except for line programs (see line_table.h). Its types stay in this
 * folder. */
#pragma once

#include "libop/model/image.h"

struct op_source_position {
	const char *file; /* with the compilation directory; NULL when not known */
	uint32_t line;    /* 0 when not known */
	uint32_t column;
	uint32_t discriminator; /* as stored, not decoded */
};

struct op_source_frame {
	const char *name;       /* the linkage name, else the plain one; NULL when not known */
	const char *plain_name; /* DW_AT_name, or NULL */
	uint32_t declaration_line;
	struct op_source_position position; /* of the address, or of the call of the next frame */
};

/* All zeroes is an empty one. Pass the same one again to save allocations. */
struct op_inline_chain {
	OP_VEC(struct op_source_frame) frames; /* the real function first, the innermost last */
	const char *producer;                  /* of the compilation unit, or NULL */
	bool lines_unreadable;                 /* the unit's: the innermost frame has no position */
	uint64_t end_vaddr; /* the answer, even an empty one, holds from vaddr up to here */
};

void op_inline_chain_release(struct op_inline_chain *chain);

/* Other files that hold parts of the DWARF: a dwz supplement, and split DWARF's .dwo or .dwp. */
struct op_companions {
	struct op_strings names; /* under which each is found from the debug file's directory */
	struct op_strings paths; /* where each is now; "" if it is missing */
};

void op_companions_release(struct op_companions *companions);

/* The functions that identical code folding (ICF) gave one address. */
struct op_icf_group;

void op_icf_group_free(struct op_icf_group *group);
OP_DEFINE_SCOPED(op_icf_group)

/* The symbol of one function of the group, counting from 0; NULL after the last. */
const char *op_icf_group_symbol(const struct op_icf_group *group, size_t which);

/* As op_binary_inline_chain(), in that function's own lines. */
OP_MUST_CHECK struct op_error *op_icf_group_chain(struct op_icf_group *group, size_t which,
						  uint64_t vaddr, struct op_inline_chain *chain);

struct op_elf_file;
struct op_debug_info;

/* Borrows the file. An error's cause is a phrase that does not repeat the path. */
OP_MUST_CHECK struct op_error *op_debug_info_open(const struct op_elf_file *file,
						  struct op_debug_info **out);
void op_debug_info_free(struct op_debug_info *info);
OP_DEFINE_SCOPED(op_debug_info)

/* The path and build-id of the file into which dwz moved what several binaries share, or NULL. A
 * relative path starts from *directory, where the debug file really is. */
const char *op_debug_info_supplement(struct op_debug_info *info, struct op_identity *identity,
				     const char **directory);

/* Call once before any look-up. `supplement` is borrowed, and NULL if none is needed. */
OP_MUST_CHECK struct op_error *op_debug_info_index(struct op_debug_info *info,
						   const struct op_elf_file *supplement);

/* Whether any unit is only the skeleton of split DWARF. If so, offer packages before any look-up,
 * until one is taken. One that has none of the units is an error, whose cause is a phrase. */
bool op_debug_info_is_split(struct op_debug_info *info);
OP_MUST_CHECK struct op_error *op_debug_info_use_package(struct op_debug_info *info,
							 const char *path);

/* The path of the package that was taken, or NULL. */
const char *op_debug_info_package(const struct op_debug_info *info);

bool op_debug_info_position(struct op_debug_info *info, uint64_t vaddr,
			    struct op_source_position *out);

/* As op_binary_inline_chain(). The chain must be empty. */
OP_MUST_CHECK struct op_error *op_debug_info_chain(struct op_debug_info *info, uint64_t vaddr,
						   struct op_inline_chain *chain);

OP_MUST_CHECK struct op_error *op_debug_info_icf_group(struct op_debug_info *info, uint64_t vaddr,
						       struct op_icf_group **out);

/* Adds each .dwo file that the units name, and that is not in the package. */
OP_MUST_CHECK struct op_error *op_debug_info_split_files(struct op_debug_info *info,
							 struct op_companions *out);
