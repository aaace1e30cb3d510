#include "daemon/source/bursts/emulator/library.h"

#include <gelf.h>

#include "libop/elf/headers.h"

enum {
	MOST_PAGES = 16
};

/* The vDSO is a whole ELF file, linked at address 0, which ends with its section headers. Moves
 * *base down to its first page and returns its size, or 0 if there is no such file. */
static size_t find_file(struct op_memory *memory, uint64_t *base)
{
	for (size_t i = 0; i < MOST_PAGES; i++, *base -= OP_PAGE_BYTES) {
		const uint8_t *page = op_memory_at(memory, *base, OP_PAGE_CODE);
		if (!page)
			return 0;
		if (memcmp(page, ELFMAG, SELFMAG) != 0)
			continue;
		const struct op_elf_input input = {
			.name = "the vDSO", .fd = -1, .bytes = page, .size = OP_PAGE_BYTES
		};
		struct op_elf_header header = { 0 };
		op_error_free(op_elf_read_header(&input, &header));
		const uint64_t size = header.sections.offset +
				      (uint64_t)header.sections.count * header.sections.entry_bytes;
		return header.type == ET_DYN && size <= (uint64_t)MOST_PAGES * OP_PAGE_BYTES
			       ? (size_t)size
			       : 0;
	}
	return 0;
}

static const struct op_emulated_routine *routine_named(const char *name)
{
	static const struct op_emulated_routine *const routines[] = {
		&op_query_clock, &op_query_clock64, &op_query_time_of_day, &op_query_seconds
	};
	static const char *const prefixes[] = { "__vdso_", "__kernel_" };
	for (size_t i = 0; name && i < OP_COUNT_OF(prefixes); i++) {
		const size_t length = strlen(prefixes[i]);
		for (size_t j = 0; j < OP_COUNT_OF(routines); j++)
			if (!strncmp(name, prefixes[i], length) &&
			    !strcmp(name + length, routines[j]->name))
				return routines[j];
	}
	return NULL;
}

static struct op_error *add_clocks(Elf *elf, uint64_t base, struct op_intercepts *out)
{
	Elf_Scn *table = NULL;
	GElf_Shdr header = { 0 };
	while ((table = elf_nextscn(elf, table)) && gelf_getshdr(table, &header) &&
	       header.sh_type != SHT_DYNSYM)
		continue;
	Elf_Data *symbols = header.sh_type == SHT_DYNSYM ? elf_getdata(table, NULL) : NULL;
	GElf_Ehdr file;
	const struct op_arch *arch =
		op_arch_of_elf(gelf_getehdr(elf, &file) ? file.e_machine : EM_NONE);
	GElf_Sym symbol;
	for (int i = 1; symbols && gelf_getsym(symbols, i, &symbol); i++) {
		const struct op_emulated_routine *routine =
			routine_named(elf_strptr(elf, header.sh_link, symbol.st_name));
		if (!routine)
			continue;
		const uint64_t address = base + op_arch_code_address(arch, symbol.st_value);
		struct op_intercept *intercept = op_table_put(&out->table, &address);
		if (!intercept)
			return op_error_no_memory();
		intercept->routine = routine;
	}
	return NULL;
}

struct op_error *op_vdso_find(struct op_memory *memory, uint64_t page, struct op_intercepts *out)
{
	const size_t size = find_file(memory, &page);
	OP_AUTO_FREE char *bytes = size ? malloc(size) : NULL;
	if (!bytes || !op_memory_read(memory, page, bytes, size))
		return NULL;
	elf_version(EV_CURRENT);
	Elf *elf = elf_memory(bytes, size);
	struct op_error *err = add_clocks(elf, page, out);
	elf_end(elf);
	return err;
}
