#include "daemon/source/bursts/emulator/library.h"

#include <elf.h>

#include "libop/base/digest.h"

enum {
	MOST_DYNAMIC_ENTRIES = 256,
	MOST_CHAIN_LINKS = 256,
	MOST_RESOLVER_BYTES = 512,
	EXAMINED_BYTES = 128, /* every AVX or SVE version has shown itself by then */
	LONGEST_INSTRUCTION = 15,
};

/* The file's tables as the process has them. */
struct search {
	struct op_libraries *libraries;
	const struct op_isa *isa;
	struct op_memory *memory;
	struct op_disassembler *disassembler;
	struct op_code_page page;
	uint64_t hash_table, symbols, names;
};

#define READ(search, address, out) op_memory_read((search)->memory, address, out, sizeof *(out))

static uint64_t find_dynamic_section(const struct search *search)
{
	const uint64_t base = search->page.base;
	Elf64_Ehdr header;
	if (!READ(search, base, &header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_type != ET_DYN)
		return 0;
	Elf64_Phdr segment;
	for (size_t i = 0; i < header.e_phnum &&
			   READ(search, base + header.e_phoff + i * sizeof segment, &segment);
	     i++)
		if (segment.p_type == PT_DYNAMIC)
			return base + segment.p_vaddr;
	return 0;
}

static bool find_tables(struct search *search)
{
	const uint64_t base = search->page.base;
	const uint64_t section = find_dynamic_section(search);
	Elf64_Dyn entry;
	for (size_t i = 0; section && i < MOST_DYNAMIC_ENTRIES &&
			   READ(search, section + i * sizeof entry, &entry) && entry.d_tag;
	     i++) {
		/* glibc relocates these in place, and other loaders do not. */
		const uint64_t address = entry.d_un.d_ptr + (entry.d_un.d_ptr < base ? base : 0);
		if (entry.d_tag == DT_GNU_HASH)
			search->hash_table = address;
		else if (entry.d_tag == DT_SYMTAB)
			search->symbols = address;
		else if (entry.d_tag == DT_STRTAB)
			search->names = address;
	}
	return search->hash_table && search->symbols && search->names;
}

static bool is_resolver_of(const struct search *search, const Elf64_Sym *symbol, const char *name)
{
	char found[16];
	const size_t size = strlen(name) + 1;
	return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC && size <= sizeof found &&
	       op_memory_read(search->memory, search->names + symbol->st_name, found, size) &&
	       !memcmp(found, name, size);
}

static bool find_resolver(const struct search *search, const char *name, Elf64_Sym *symbol)
{
	struct {
		uint32_t bucket_count, first_symbol, filter_words, filter_shift;
	} table;
	if (!READ(search, search->hash_table, &table) || !table.bucket_count)
		return false;
	uint32_t hash = 5381;
	for (const char *at = name; *at; at++)
		hash = hash * 33 + (uint8_t)*at;

	const uint64_t buckets =
		search->hash_table + sizeof table + table.filter_words * UINT64_C(8);
	const uint64_t chain = buckets + table.bucket_count * UINT64_C(4);
	uint32_t index;
	if (!READ(search, buckets + hash % table.bucket_count * UINT64_C(4), &index) ||
	    index < table.first_symbol)
		return false;
	for (uint32_t link = 0, tries = 0; !(link & 1) && tries < MOST_CHAIN_LINKS;
	     index++, tries++) {
		if (!READ(search, chain + (index - table.first_symbol) * UINT64_C(4), &link))
			return false;
		if ((link | 1) == (hash | 1) &&
		    READ(search, search->symbols + index * sizeof *symbol, symbol) &&
		    is_resolver_of(search, symbol, name))
			return true;
	}
	return false;
}

/* The others are emulated like any code, so that their branches are seen. */
static bool needs_intercept(const struct search *search, uint64_t address)
{
	uint8_t code[EXAMINED_BYTES + LONGEST_INSTRUCTION];
	if (!op_memory_at(search->memory, address, OP_PAGE_CODE) || !READ(search, address, &code))
		return false;
	for (size_t at = 0; at < EXAMINED_BYTES;) {
		const struct op_emulated_step step = search->isa->examine(
			search->disassembler, code + at, sizeof code - at, address + at, false);
		if (step.kind == OP_STEP_UNKNOWN)
			return true;
		at += step.size;
	}
	return false;
}

static struct op_error *remember(const struct search *search, uint64_t offset,
				 const struct op_emulated_routine *routine)
{
	const struct op_entry_key key = { search->page.file, offset };
	struct op_entry_point *entry = op_table_put(&search->libraries->entries, &key);
	if (!entry)
		return op_error_no_memory();
	entry->routine = routine;
	return NULL;
}

static struct op_error *find_versions(const struct search *search,
				      const struct op_emulated_routine *routine)
{
	Elf64_Sym symbol;
	if (!find_resolver(search, routine->name, &symbol))
		return NULL;
	uint8_t code[MOST_RESOLVER_BYTES];
	const uint64_t start = search->page.base + symbol.st_value;
	const size_t size = (size_t)OP_MIN(symbol.st_size, sizeof code);
	if (!op_memory_read(search->memory, start, code, size))
		return NULL;
	uint64_t versions[OP_MOST_VERSIONS];
	const size_t count =
		search->isa->find_addresses(search->disassembler, code, size, start, versions);
	for (size_t i = 0; i < count; i++)
		if (needs_intercept(search, versions[i]))
			OP_TRY(remember(search, versions[i] - search->page.base, routine));
	return NULL;
}

struct op_error *op_libraries_find(struct op_libraries *libraries, const struct op_isa *isa,
				   struct op_memory *memory, struct op_disassembler *disassembler,
				   struct op_code_page page, struct op_intercepts *out)
{
	if (!page.base || !isa->find_addresses)
		return NULL;
	OP_VEC_EACH(base, &out->bases)
		if (*base == page.base)
			return NULL;
	/* A new file may have an old one's inode. Its first page has its sizes and build ID. */
	const uint8_t *first = op_memory_at(memory, page.base, OP_PAGE_READ);
	if (!first)
		return NULL;
	page.file ^= op_checksum_of(first, OP_PAGE_BYTES);
	const struct op_entry_key searched = { .file = page.file };
	if (!op_table_find(&libraries->entries, &searched)) {
		struct search search = { libraries, isa, memory, disassembler, .page = page };
		const bool has_tables = find_tables(&search);
		for (size_t i = 0; has_tables && i < op_string_routine_count; i++)
			OP_TRY(find_versions(&search, &op_string_routines[i]));
		if (memory->too_late)
			return NULL;
		OP_TRY(remember(&search, 0, NULL));
	}
	OP_VEC_EACH(entry, &libraries->entries) {
		if (entry->key.file != page.file || !entry->routine)
			continue;
		const uint64_t address = page.base + entry->key.offset;
		struct op_intercept *intercept = op_table_put(&out->table, &address);
		if (!intercept)
			return op_error_no_memory();
		intercept->routine = entry->routine;
	}
	return op_vec_push(&out->bases, page.base);
}
