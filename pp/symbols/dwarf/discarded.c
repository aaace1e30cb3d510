#include "pp/symbols/dwarf/discarded.h"

#include <ctype.h>

/* A symbol may add a suffix such as ".cold". A constructor's is not its linkage name, and a static
 * C++ function has no linkage name, so in a mangled symbol the plain name is looked for. */
static bool may_name(const char *symbol, const char *linkage_name, const char *plain_name)
{
	const char *name = linkage_name ? linkage_name : plain_name;
	if (!name || (op_text_starts_with(symbol, name) && strchr(".@", symbol[strlen(name)])))
		return true;
	if (!op_text_starts_with(symbol, "_Z") || !plain_name)
		return false;
	size_t length = 0;
	while (isalnum((unsigned char)plain_name[length]) || plain_name[length] == '_')
		length++;
	if (!length || op_text_starts_with(plain_name, "operator"))
		return true; /* its mangled form does not spell it out */
	OP_AUTO_FREE char *word = op_text_format("%zu%.*s", length, (int)length, plain_name);
	return !word || strstr(symbol, word);
}

const char *op_function_starts_name(struct op_function_starts *starts, uint64_t address,
				    size_t which)
{
	const struct op_elf_file *file = starts->file;
	if (!starts->loaded && file->traits.type != ET_REL) {
		starts->symbols = op_elf_file_symbols(file, file->symtab);
		OP_SCOPED(op_error) err = op_elf_file_functions(file, &starts->extents);
		if (err || (err = op_ranges_index(&starts->extents)))
			op_ranges_release(&starts->extents);
		starts->loaded = true;
	}
	const struct op_ranges *extents = &starts->extents;
	const size_t i =
		which + OP_COUNT_LEADING(at, extents->count, extents->items[at].low < address);
	struct op_elf_symbol symbol;
	return i < extents->count && extents->items[i].low == address &&
			       op_elf_symbols_get(&starts->symbols, extents->items[i].item, &symbol)
		       ? symbol.name
		       : NULL;
}

const char *op_function_starts_find(struct op_function_starts *starts, uint64_t address,
				    const char *linkage_name, const char *plain_name)
{
	const char *symbol = NULL;
	for (size_t i = 0; (symbol = op_function_starts_name(starts, address, i)); i++)
		if (may_name(symbol, linkage_name, plain_name))
			break;
	return symbol;
}
