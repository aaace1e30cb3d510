/* Recognises the DWARF of functions that the linker discarded, so that their lines are not given to
 * real code.
 *
 * A linker leaves such DWARF in place, and gives its addresses a tombstone value: 0 or 1 with GNU
 * ld; 0, -1 or -2 with lld; and with gold the offset in the discarded section. gold's can look like
 * a real address, so they are checked against the symbol table. */
#pragma once

#include "pp/symbols/elf/file.h"

/* Whether something that starts at the address can be real. `code` is the sections of code. */
static inline bool op_address_is_code(const struct op_ranges *code, uint64_t address)
{
	return address > 1 && op_ranges_find(code, address, NULL);
}

/* The function symbols of a file, with all their aliases. Set `file`; they are read when needed. */
struct op_function_starts {
	const struct op_elf_file *file;
	bool loaded;
	struct op_elf_symbols symbols;
	struct op_ranges extents; /* the item is a position in `symbols` */
};

/* The name of one of the symbols at an address, counting from 0; NULL after the last. */
const char *op_function_starts_name(struct op_function_starts *starts, uint64_t address,
				    size_t which);

/* The first symbol at the address that may be this function's, or NULL. Either name may be NULL. */
const char *op_function_starts_find(struct op_function_starts *starts, uint64_t address,
				    const char *linkage_name, const char *plain_name);
