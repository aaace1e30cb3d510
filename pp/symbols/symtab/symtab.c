#include "pp/symbols/symtab/symtab.h"

#include "libop/kernel/kallsyms.h"

void op_symtab_release(struct op_symtab *symtab)
{
	op_vec_release(&symtab->candidates);
	op_vec_release(&symtab->resolvers);
	op_strings_release(&symtab->made_names);
	op_vec_release(&symtab->symbols);
	op_ranges_release(&symtab->extents);
	op_ranges_release(&symtab->kinds);
}

/* "$a", "$t", "$d" and "$x" say what kind of bytes follow. */
static struct op_error *add_mapping(struct op_symtab *symtab,
				    const struct op_symbol_candidate *candidate)
{
	struct op_range range = { .low = candidate->symbol.vaddr, .end = candidate->limit_vaddr };
	if (candidate->symbol.name[1] == 't')
		range.item = OP_CODE_THUMB;
	else if (candidate->symbol.name[1] == 'd')
		range.item = OP_CODE_DATA;
	return op_vec_push(&symtab->kinds, range);
}

static enum op_binding binding_of(const GElf_Sym *entry)
{
	if (GELF_ST_BIND(entry->st_info) == STB_LOCAL)
		return OP_BINDING_LOCAL;
	return GELF_ST_BIND(entry->st_info) == STB_WEAK ? OP_BINDING_WEAK : OP_BINDING_GLOBAL;
}

/* False unless the symbol names a place in code. */
static bool make_candidate(const struct op_elf_file *file, const struct op_elf_symbol *symbol,
			   struct op_symbol_candidate *out)
{
	const unsigned type = GELF_ST_TYPE(symbol->entry.st_info);
	const bool function = type == STT_FUNC || type == STT_GNU_IFUNC;
	if ((!function && type != STT_NOTYPE) || symbol->section >= file->sections.count)
		return false;
	const struct op_section *section = &file->sections.items[symbol->section];
	if (!section->placed || !*symbol->name)
		return false;

	uint64_t within = symbol->entry.st_value;
	const bool mode_bit = function && file->arch->has_mode_bit && within % 2;
	within -= mode_bit + (file->traits.type == ET_REL ? 0 : section->header.sh_addr);
	if (within >= section->header.sh_size)
		return false;

	*out = (struct op_symbol_candidate){
		.symbol = { .name = symbol->name,
			    .vaddr = section->vaddr + within,
			    .size = OP_MIN(symbol->entry.st_size, section->header.sh_size - within),
			    .binding = binding_of(&symbol->entry),
			    .thumb = mode_bit && file->arch->has_thumb },
		.limit_vaddr = section->vaddr + section->header.sh_size,
		.function = function,
	};
	return true;
}

/* An assembler's own label, or the bounds of a section. */
static bool names_no_code(const char *name)
{
	return op_text_starts_with(name, ".L") || op_text_starts_with(name, "__start_") ||
	       op_symbol_marks_an_end(name);
}

static struct op_error *drop_version(struct op_symtab *symtab, struct op_symbol *symbol)
{
	const char *version = strchr(symbol->name + 1, '@');
	if (!version)
		return NULL;
	OP_TRY(op_strings_addf(&symtab->made_names, "%.*s", (int)(version - symbol->name),
			       symbol->name));
	symbol->name = symtab->made_names.items[symtab->made_names.count - 1];
	return NULL;
}

struct op_error *op_symtab_add_table(struct op_symtab *symtab, const struct op_elf_file *file,
				     const struct op_section *table)
{
	const struct op_elf_symbols symbols = op_elf_file_symbols(file, table);
	OP_TRY(op_vec_reserve(&symtab->candidates, symbols.count));
	const char *source_file = NULL;
	for (size_t i = 1; i < symbols.count; i++) {
		struct op_elf_symbol symbol;
		struct op_symbol_candidate candidate;
		if (!op_elf_symbols_get(&symbols, i, &symbol))
			continue;
		if (GELF_ST_TYPE(symbol.entry.st_info) == STT_FILE)
			source_file = *symbol.name ? symbol.name : NULL;
		if (!make_candidate(file, &symbol, &candidate))
			continue;
		if (!candidate.function && op_arch_is_mapping_symbol(file->arch, symbol.name)) {
			OP_TRY(add_mapping(symtab, &candidate));
			continue;
		}
		if (!candidate.symbol.size && !candidate.function && names_no_code(symbol.name))
			continue;

		if (candidate.symbol.binding == OP_BINDING_LOCAL)
			candidate.symbol.source_file = source_file;
		if (table != file->dynsym)
			OP_TRY(drop_version(symtab, &candidate.symbol));
		if (GELF_ST_TYPE(symbol.entry.st_info) == STT_GNU_IFUNC)
			OP_TRY(op_vec_push(&symtab->resolvers, (uint32_t)symtab->candidates.count));
		OP_TRY(op_vec_push(&symtab->candidates, candidate));
	}
	return NULL;
}

/* Of two names for one address, whether the first is what a programmer would call it: `malloc`
 * before `__libc_malloc`, and `free` before `cfree`. The vDSO's names must differ from libc's, and
 * a system call's must not name one ABI. */
static bool is_better(const struct op_symbol_candidate *first,
		      const struct op_symbol_candidate *second)
{
	const struct op_symbol *a = &first->symbol;
	const struct op_symbol *b = &second->symbol;
	const int orders[] = {
		OP_ORDER(a->size != 0, b->size != 0),
		OP_ORDER(first->function, second->function),
		OP_ORDER(op_text_starts_with(a->name, "__do_sys_"),
			 op_text_starts_with(b->name, "__do_sys_")),
		OP_ORDER(a->binding != OP_BINDING_LOCAL, b->binding != OP_BINDING_LOCAL),
		OP_ORDER(op_text_starts_with(a->name, "__vdso_"),
			 op_text_starts_with(b->name, "__vdso_")),
		OP_ORDER(strspn(b->name, "_"), strspn(a->name, "_")),
		OP_ORDER(a->binding, b->binding),
		OP_ORDER(strlen(b->name), strlen(a->name)),
	};
	for (size_t i = 0; i < OP_COUNT_OF(orders); i++)
		if (orders[i])
			return orders[i] > 0;
	return strcmp(a->name, b->name) < 0;
}

const char *op_symtab_resolver_name(const struct op_symtab *symtab, uint64_t vaddr)
{
	const struct op_symbol_candidate *best = NULL;
	OP_VEC_EACH(position, &symtab->resolvers) {
		const struct op_symbol_candidate *candidate = &symtab->candidates.items[*position];
		if (candidate->symbol.vaddr == vaddr && (!best || is_better(candidate, best)))
			best = candidate;
	}
	return best ? best->symbol.name : NULL;
}

/* Keeps one candidate for each address, and gives it its extent. */
static struct op_error *choose(struct op_symtab *symtab, const struct op_ranges *order,
			       struct op_sizeless *sizeless)
{
	uint64_t covered_vaddr = 0;
	for (size_t next = 0; next < order->count;) {
		const struct op_symbol_candidate *best =
			&symtab->candidates.items[order->items[next].item];
		while (++next < order->count && order->items[next].low == best->symbol.vaddr)
			if (is_better(&symtab->candidates.items[order->items[next].item], best))
				best = &symtab->candidates.items[order->items[next].item];

		struct op_symbol symbol = best->symbol;
		if (!symbol.size && symbol.vaddr < covered_vaddr)
			continue; /* a label inside a function */
		if (!symbol.size) {
			const uint64_t following =
				next < order->count ? order->items[next].low : UINT64_MAX;
			symbol.size = OP_MIN(following, best->limit_vaddr) - symbol.vaddr;
			if (sizeless && !symbol.plt)
				symbol.size =
					op_sizeless_measure(sizeless, &symbol, &symtab->kinds);
		}
		if (!symbol.size)
			continue;
		const struct op_range extent = { .low = symbol.vaddr,
						 .end = symbol.vaddr + symbol.size,
						 .item = (uint32_t)symtab->symbols.count };
		covered_vaddr = OP_MAX(covered_vaddr, extent.end);
		OP_TRY(op_vec_push(&symtab->extents, extent));
		OP_TRY(op_vec_push(&symtab->symbols, symbol));
	}
	return NULL;
}

struct op_error *op_symtab_finish(struct op_symtab *symtab, struct op_sizeless *sizeless)
{
	const size_t count = symtab->candidates.count;
	OP_LOCAL(op_ranges) order = { 0 };
	OP_TRY(op_vec_reserve(&order, count));
	OP_TRY(op_vec_reserve(&symtab->symbols, count));
	OP_TRY(op_vec_reserve(&symtab->extents, count));
	for (uint32_t i = 0; i < count; i++) {
		const uint64_t vaddr = symtab->candidates.items[i].symbol.vaddr;
		OP_TRY(op_vec_push(&order, (struct op_range){ .low = vaddr, .item = i }));
	}
	OP_TRY(op_ranges_index(&order));
	OP_TRY(op_ranges_index(&symtab->kinds));
	OP_TRY(choose(symtab, &order, sizeless));
	op_vec_release(&symtab->candidates);
	op_vec_release(&symtab->resolvers);
	return op_ranges_index(&symtab->extents);
}
