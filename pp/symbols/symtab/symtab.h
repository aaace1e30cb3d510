/* Builds a binary's table of symbols. Add candidates from ELF symbol tables, the PLT and the
 * session, and then call op_symtab_finish(), which keeps the best name at each address and indexes
 * them for look-up. */
#pragma once

#include "pp/symbols/elf/file.h"
#include "pp/symbols/symtab/sizeless.h"

struct op_symbol_candidate {
	struct op_symbol symbol;
	uint64_t limit_vaddr; /* as far as a symbol without a size may reach */
	bool function;        /* not a mere label */
};

/* All zeroes is an empty table. It borrows names from the files and images that it is given. */
struct op_symtab {
	OP_VEC(struct op_symbol_candidate) candidates; /* until finished */
	OP_VEC(uint32_t) resolvers;                    /* those candidates that are STT_GNU_IFUNC */
	struct op_strings made_names;

	OP_VEC(struct op_symbol) symbols; /* once finished */
	struct op_ranges extents;
	struct op_ranges kinds; /* from mapping symbols; the item is an enum op_code_kind */
};

void op_symtab_release(struct op_symtab *symtab);

/* Adds the symbols that lie in the file's placed sections. `table` may be NULL. */
OP_MUST_CHECK struct op_error *op_symtab_add_table(struct op_symtab *symtab,
						   const struct op_elf_file *file,
						   const struct op_section *table);

/* Names the entries of the file's PLTs. Add the tables first: they name indirect functions. */
OP_MUST_CHECK struct op_error *op_symtab_add_plt(struct op_symtab *symtab,
						 const struct op_elf_file *file);

/* The best name so far for the indirect function whose resolver is there, or NULL. */
const char *op_symtab_resolver_name(const struct op_symtab *symtab, uint64_t vaddr);

/* `sizeless` measures the symbols that have no size. Without it each reaches to the next symbol,
 * which is right only if no function lacks one. */
OP_MUST_CHECK struct op_error *op_symtab_finish(struct op_symtab *symtab,
						struct op_sizeless *sizeless);
