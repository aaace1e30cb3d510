#include "pp/symbols/elf/linkage.h"

#include "pp/symbols/elf/file.h"

struct symbol {
	const char *name;
	uint64_t vaddr;
	bool local;
};

struct op_linkage {
	struct op_elf_file *file;
	OP_VEC(struct symbol) symbols; /* by name, and then address */
};

static int by_name_and_address(const void *left, const void *right)
{
	const struct symbol *a = left;
	const struct symbol *b = right;
	const int order = strcmp(a->name, b->name);
	return order ? order : OP_ORDER(a->vaddr, b->vaddr);
}

struct op_error *op_linkage_open(const char *path, struct op_linkage **out)
{
	OP_SCOPED(op_linkage) linkage = calloc(1, sizeof *linkage);
	if (!linkage)
		return op_error_no_memory();
	OP_TRY(op_elf_file_open(path, NULL, 0, &linkage->file));
	const struct op_elf_symbols table =
		op_elf_file_symbols(linkage->file, linkage->file->symtab);
	for (size_t i = 1; i < table.count; i++) {
		struct op_elf_symbol raw;
		if (!op_elf_symbols_get(&table, i, &raw) || raw.entry.st_shndx == SHN_UNDEF ||
		    GELF_ST_TYPE(raw.entry.st_info) == STT_FILE)
			continue;
		const bool local = GELF_ST_BIND(raw.entry.st_info) == STB_LOCAL;
		OP_TRY(op_vec_push(&linkage->symbols,
				   (struct symbol){ raw.name, raw.entry.st_value, local }));
	}
	op_vec_sort(&linkage->symbols, by_name_and_address);
	*out = OP_MOVE(linkage);
	return NULL;
}

void op_linkage_free(struct op_linkage *linkage)
{
	if (!linkage)
		return;
	op_elf_file_free(linkage->file);
	op_vec_release(&linkage->symbols);
	free(linkage);
}

bool op_linkage_has_section(const struct op_linkage *linkage, const char *name)
{
	return op_elf_file_bytes(linkage->file, op_elf_file_section(linkage->file, name));
}

/* Compares a symbol's name with one that is `name`, then `next`, and then anything. */
static int compare_start(const struct symbol *symbol, const char *name, size_t length, char next)
{
	const int order = strncmp(symbol->name, name, length);
	return order ? order : (unsigned char)symbol->name[length] - next;
}

/* The positions of the symbols whose names start so. */
static size_t find_names(const struct op_linkage *linkage, const char *name, char next, size_t *end)
{
	const struct symbol *symbols = linkage->symbols.items;
	const size_t count = linkage->symbols.count;
	const size_t length = strlen(name);
	const size_t first =
		OP_COUNT_LEADING(at, count, compare_start(&symbols[at], name, length, next) < 0);
	for (*end = first; *end < count && !compare_start(&symbols[*end], name, length, next);)
		++*end;
	return first;
}

bool op_linkage_has_symbol(const struct op_linkage *linkage, const char *name)
{
	size_t end = 0;
	const size_t first = find_names(linkage, name, '\0', &end);
	return first < end;
}

static struct op_linked_name find_at(const struct op_linkage *linkage, const char *name, char next,
				     uint64_t vaddr)
{
	size_t end = 0;
	const size_t first = find_names(linkage, name, next, &end);
	uint32_t locals = 0;
	for (size_t at = first; at < end; at++) {
		const struct symbol *symbol = &linkage->symbols.items[at];
		if (next && at > first && strcmp(symbol[-1].name, symbol->name) != 0)
			locals = 0;
		locals += symbol->local;
		if (symbol->vaddr == vaddr)
			return (struct op_linked_name){ symbol->name, symbol->local ? locals : 0 };
	}
	return (struct op_linked_name){ 0 };
}

struct op_linked_name op_linkage_name(const struct op_linkage *linkage, const char *name,
				      uint64_t vaddr)
{
	const struct op_linked_name plain = find_at(linkage, name, '\0', vaddr);
	return plain.text ? plain : find_at(linkage, name, '@', vaddr);
}

struct op_error *op_linkage_pointer_targets(const struct op_linkage *linkage,
					    struct op_vaddrs *targets)
{
	const struct op_section *section = op_elf_file_section(linkage->file, ".rela.dyn");
	Elf_Data *data = op_elf_file_bytes(linkage->file, section)
				 ? elf_getdata(section->handle, NULL)
				 : NULL;
	GElf_Rela raw;
	for (int i = 0; data && gelf_getrela(data, i, &raw); i++)
		if (!GELF_R_SYM(raw.r_info))
			OP_TRY(op_vec_push(targets, (uint64_t)raw.r_addend));
	return NULL;
}
