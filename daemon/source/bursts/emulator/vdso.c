#include "daemon/source/bursts/emulator/vdso.h"

#include <elf.h>

enum {
	MOST_PAGES = 16,
	MOST_SECTIONS = 64,
	MOST_SYMBOLS = 256,
};

/* The whole file is mapped, with its section headers, and is linked at address 0. */
struct image {
	struct op_memory *memory;
	uint64_t base;
	bool is_64_bit;
	uint64_t sections;
	uint32_t section_count;
};

struct section {
	uint32_t type, link;
	uint64_t offset, size;
};

#define READ(image, offset, out) \
	op_memory_read((image)->memory, (image)->base + (offset), out, sizeof *(out))

static bool find_header(struct image *image)
{
	for (size_t i = 0; i < MOST_PAGES; i++, image->base -= OP_PAGE_BYTES) {
		union {
			Elf32_Ehdr narrow;
			Elf64_Ehdr wide;
		} header;
		if (!op_memory_at(image->memory, image->base, OP_PAGE_CODE) ||
		    !READ(image, 0, &header))
			return false;
		if (memcmp(header.wide.e_ident, ELFMAG, SELFMAG) != 0)
			continue;
		image->is_64_bit = header.wide.e_ident[EI_CLASS] == ELFCLASS64;
		image->sections = image->is_64_bit ? header.wide.e_shoff : header.narrow.e_shoff;
		image->section_count =
			image->is_64_bit ? header.wide.e_shnum : header.narrow.e_shnum;
		return header.wide.e_type == ET_DYN;
	}
	return false;
}

/* All zeroes if it cannot be read. */
static struct section read_section(const struct image *image, uint64_t index)
{
	Elf32_Shdr narrow;
	Elf64_Shdr wide;
	if (image->is_64_bit && READ(image, image->sections + index * sizeof wide, &wide))
		return (struct section){ wide.sh_type, wide.sh_link, wide.sh_offset, wide.sh_size };
	if (!image->is_64_bit && READ(image, image->sections + index * sizeof narrow, &narrow))
		return (struct section){ narrow.sh_type, narrow.sh_link, narrow.sh_offset,
					 narrow.sh_size };
	return (struct section){ 0 };
}

static bool read_symbol(const struct image *image, struct section table, uint64_t index,
			Elf64_Sym *out)
{
	Elf32_Sym narrow;
	if (image->is_64_bit)
		return index < table.size / sizeof *out &&
		       READ(image, table.offset + index * sizeof *out, out);
	if (index >= table.size / sizeof narrow ||
	    !READ(image, table.offset + index * sizeof narrow, &narrow))
		return false;
	*out = (Elf64_Sym){ .st_name = narrow.st_name,
			    .st_value = narrow.st_value & ~1U /* Thumb's mark */ };
	return true;
}

static const struct op_emulated_routine *routine_named(const struct image *image, uint64_t offset)
{
	static const struct op_emulated_routine *const routines[] = {
		&op_query_clock, &op_query_clock64, &op_query_time_of_day, &op_query_seconds
	};
	static const char *const prefixes[] = { "__vdso_", "__kernel_" };
	char name[32];
	if (!READ(image, offset, &name))
		return NULL;
	name[sizeof name - 1] = 0;
	for (size_t i = 0; i < OP_COUNT_OF(prefixes); i++) {
		const size_t length = strlen(prefixes[i]);
		for (size_t j = 0; j < OP_COUNT_OF(routines); j++)
			if (!strncmp(name, prefixes[i], length) &&
			    !strcmp(name + length, routines[j]->name))
				return routines[j];
	}
	return NULL;
}

static struct op_error *add_clocks(const struct image *image, struct section table,
				   struct op_stand_ins *out)
{
	const uint64_t names = read_section(image, table.link).offset;
	Elf64_Sym symbol;
	for (size_t i = 1; i < MOST_SYMBOLS && read_symbol(image, table, i, &symbol); i++) {
		const struct op_emulated_routine *routine =
			routine_named(image, names + symbol.st_name);
		if (!routine)
			continue;
		const uint64_t address = image->base + symbol.st_value;
		struct op_stand_in *stand_in = op_table_put(&out->table, &address);
		if (!stand_in)
			return op_error_no_memory();
		stand_in->routine = routine;
	}
	return NULL;
}

struct op_error *op_vdso_find(struct op_memory *memory, uint64_t page, struct op_stand_ins *out)
{
	struct image image = { .memory = memory, .base = page };
	if (!find_header(&image))
		return NULL;
	for (size_t i = 0; i < image.section_count && i < MOST_SECTIONS; i++) {
		const struct section section = read_section(&image, i);
		if (section.type == SHT_DYNSYM)
			return add_clocks(&image, section, out);
	}
	return NULL;
}
