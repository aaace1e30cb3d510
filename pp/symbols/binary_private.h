/* The members of a binary, shared by load.c, which opens one, binary.c, which answers queries, and
 * explain.c, which tells the user what was found. */
#pragma once

#include "pp/symbols/binary.h"
#include "pp/symbols/go.h"
#include "pp/symbols/search/lookup.h"
#include "pp/symbols/symtab/symtab.h"

struct op_binary {
	struct op_lookup lookup;
	struct op_symtab symtab;
	struct op_elf_file *mini_debug_info; /* or NULL */
	struct op_go_names go;               /* read only if symbols or DWARF are lacking */
	size_t saved_symbols_used;
	char *warning;

	bool debug_info_sought;
	struct op_debug_info *debug_info; /* or NULL */
	struct op_lookup supplement;      /* for the source's dwz file */
};

/* Decides on the warning, once the symbols are read. */
OP_MUST_CHECK struct op_error *op_binary_set_warning(struct op_binary *binary);
