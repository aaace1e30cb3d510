#include "pp/symbols/search/debug_file.h"

#include "pp/symbols/elf/unwind_bounds.h"

enum {
	FUNCTIONS_PER_MISMATCH = 200 /* assembly may have unwind entries of any shape */
};

/* Packagers compress, index and share DWARF after the debuglink's checksum has been taken. */
static bool may_be_rewritten(const struct op_elf_file *debug)
{
	OP_VEC_EACH(section, &debug->sections)
		if ((section->header.sh_flags & SHF_COMPRESSED) ||
		    op_text_starts_with(section->name, ".zdebug") ||
		    !strcmp(section->name, ".gnu_debugaltlink") ||
		    !strcmp(section->name, ".gdb_index"))
			return true;
	return false;
}

/* The sizes of lld's fast hash, of MD5 or a UUID, of SHA-1 and of SHA-256. */
static bool may_be_a_hash(const struct op_identity *identity)
{
	const uint8_t size = identity->build_id_size;
	return size == 8 || size == 16 || size == 20 || size == 32;
}

/* In one build, a function's symbol and an unwind entry never overlap in part. */
static bool straddles_an_entry(const struct op_ranges *entries, uint64_t low, uint64_t end)
{
	uint64_t unused = UINT64_MAX;
	const struct op_range *first = op_ranges_find(entries, low, &unused);
	const struct op_range *last = op_ranges_find(entries, end - 1, &unused);
	return (first && first->low < low && first->end < end) ||
	       (last && last->low > low && last->end > end);
}

static bool contradicts_unwind_tables(const struct op_elf_file *code,
				      const struct op_elf_file *debug)
{
	OP_LOCAL(op_unwind_bounds) bounds = { 0 };
	op_unwind_bounds_load(&bounds, code);
	const struct op_elf_symbols symbols = op_elf_file_symbols(debug, debug->symtab);
	size_t mismatches = 0;
	for (size_t i = 1; bounds.functions.count && i < symbols.count; i++) {
		struct op_elf_symbol symbol;
		if (!op_elf_symbols_get(&symbols, i, &symbol) || !symbol.entry.st_size ||
		    GELF_ST_TYPE(symbol.entry.st_info) != STT_FUNC)
			continue;
		const uint64_t low = op_elf_function_vaddr(debug, &symbol) + debug->shift;
		mismatches +=
			straddles_an_entry(&bounds.functions, low, low + symbol.entry.st_size);
	}
	return mismatches > bounds.functions.count / FUNCTIONS_PER_MISMATCH;
}

bool op_debug_file_is_suspect(const struct op_elf_file *code, const struct op_elf_file *debug)
{
	if (code->traits.bolted && !debug->traits.bolted)
		return true;
	if (code->debuglink && !may_be_a_hash(&code->image.identity))
		return true;
	if (code->debuglink && !strcmp(code->debuglink, op_text_base_name(debug->path)) &&
	    !may_be_rewritten(debug))
		return true;
	return contradicts_unwind_tables(code, debug);
}
