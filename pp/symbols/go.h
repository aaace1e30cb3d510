/* Names, lines and inlined calls from a Go program's own table (libop/elf/go_table.h), for one
 * that was stripped of its symbols or its DWARF. Addresses are the binary's. */
#pragma once

#include "libop/elf/go_table.h"
#include "pp/symbols/dwarf/debug_info.h"
#include "pp/symbols/symtab/symtab.h"

/* All zeroes is that of a binary with no table. It borrows the file. */
struct op_go_names {
	struct op_go_table *table;
	const struct op_elf_file *file;
};

OP_MUST_CHECK struct op_error *op_go_names_open(const struct op_elf_file *file,
						struct op_go_names *go);
void op_go_names_release(struct op_go_names *go);

/* The rest need a table. */

OP_MUST_CHECK struct op_error *op_go_names_add_symbols(const struct op_go_names *go,
						       struct op_symtab *symtab);

/* As op_binary_position() and op_binary_inline_chain(). The chain must be empty. */
bool op_go_names_position(const struct op_go_names *go, uint64_t vaddr,
			  struct op_source_position *out);
OP_MUST_CHECK struct op_error *op_go_names_chain(const struct op_go_names *go, uint64_t vaddr,
						 struct op_inline_chain *chain);
