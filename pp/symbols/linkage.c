#include "pp/symbols/linkage.h"

#include "pp/symbols/elf_file.h"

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

static struct op_error *read_symbols(struct op_linkage *linkage)
{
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
	return NULL;
}

struct op_error *op_linkage_open(const char *path, struct op_linkage **out)
{
	OP_SCOPED(op_linkage) linkage = calloc(1, sizeof *linkage);
	if (!linkage)
		return op_error_no_memory();
	OP_TRY(op_error_within(op_elf_file_open(path, &linkage->file), "%s", path));
	OP_TRY(read_symbols(linkage));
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

/* The symbol of this name at a position, or NULL if another name is there. */
static const struct symbol *named_at(const struct op_linkage *linkage, const char *name, size_t at)
{
	return at < linkage->symbols.count && !strcmp(linkage->symbols.items[at].name, name)
		       ? &linkage->symbols.items[at]
		       : NULL;
}

static size_t first_named(const struct op_linkage *linkage, const char *name)
{
	return OP_COUNT_LEADING(at, linkage->symbols.count,
				strcmp(linkage->symbols.items[at].name, name) < 0);
}

bool op_linkage_has_symbol(const struct op_linkage *linkage, const char *name)
{
	return named_at(linkage, name, first_named(linkage, name));
}

uint32_t op_linkage_local_number(const struct op_linkage *linkage, const char *name, uint64_t vaddr)
{
	uint32_t number = 0;
	const struct symbol *symbol = NULL;
	for (size_t at = first_named(linkage, name); (symbol = named_at(linkage, name, at)); at++) {
		number += symbol->local;
		if (symbol->local && symbol->vaddr == vaddr)
			return number;
	}
	return 0;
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
