/* Names the entries of procedure linkage tables (PLTs), which no symbol table lists. Each entry
 * jumps through a slot of the global offset table, and the slot's relocation has the name.
 *
 * libbfd is only the fallback: it knows only the layouts that GNU ld makes (it names nothing in
 * lld's Arm PLT), and reads every dynamic relocation first. */
#include <bfd.h>

#include "libop/base/cursor.h"
#include "libop/base/table.h"
#include "pp/symbols/symtab/symtab.h"

struct slot {
	uint64_t key; /* its address in the file */
	const struct op_section *section;
	uint64_t entry_vaddr;
	bool named;
};

struct plt_reader {
	struct op_symtab *symtab;
	const struct op_elf_file *file;
	const struct op_plt_format *format;
	OP_TABLE(struct slot) slots; /* in the order of their entries */
	size_t named;
};

static void plt_reader_release(struct plt_reader *reader)
{
	op_table_release(&reader->slots);
}

static bool is_plt(const struct op_section *section)
{
	return section->placed &&
	       (op_text_starts_with(section->name, ".plt") || !strcmp(section->name, ".iplt"));
}

static struct op_error *add_candidate(struct op_symtab *symtab, const char *name,
				      const char *suffix, uint64_t vaddr, uint64_t limit_vaddr)
{
	OP_TRY(op_strings_addf(&symtab->made_names, "%s%s", name, suffix));
	const struct op_symbol_candidate entry = {
		.symbol = { .name = symtab->made_names.items[symtab->made_names.count - 1],
			    .vaddr = vaddr,
			    .plt = true },
		.limit_vaddr = limit_vaddr,
		.function = *suffix,
	};
	return op_vec_push(&symtab->candidates, entry);
}

static struct op_error *find_slots(struct plt_reader *reader, const struct op_section *section)
{
	const struct op_section *got = op_elf_file_section(reader->file, ".got.plt");
	if (!got)
		got = op_elf_file_section(reader->file, ".got");
	const uint8_t *bytes = op_elf_file_bytes(reader->file, section);
	const size_t alignment = reader->format->alignment;
	for (size_t at = 0; bytes && at < section->header.sh_size;) {
		/* On the machines that have read_entry(), code is little-endian even where data is
		 * not. */
		const size_t left = section->header.sh_size - at;
		struct op_cursor code = op_cursor_over(bytes + at, left, false);
		uint64_t slot_vaddr = 0;
		const bool is_entry =
			reader->format->read_entry(&code, section->header.sh_addr + at,
						   got ? got->header.sh_addr : 0, &slot_vaddr);
		const size_t length = is_entry && !code.failed ? left - code.left : 0;
		if (length) {
			struct slot *slot = op_table_put(&reader->slots, &slot_vaddr);
			if (!slot)
				return op_error_no_memory();
			slot->section = section;
			slot->entry_vaddr = section->vaddr + at;
		}
		at += length ? (length + alignment - 1) / alignment * alignment : alignment;
	}
	return NULL;
}

/* Machines without addends in their relocations keep them in the 32-bit slot. */
static uint64_t stored_addend(const struct op_elf_file *file, uint64_t slot_vaddr)
{
	OP_VEC_EACH(section, &file->sections) {
		const uint8_t *bytes = op_elf_file_bytes(file, section);
		const uint64_t within = slot_vaddr - section->header.sh_addr;
		if (!bytes || !(section->header.sh_flags & SHF_WRITE) ||
		    within >= section->header.sh_size)
			continue;
		struct op_cursor slot = op_cursor_over(
			bytes + within, section->header.sh_size - within, file->image.big_endian);
		return op_cursor_u32(&slot);
	}
	return 0;
}

static bool get_relocation(const struct op_section *section, Elf_Data *data, size_t position,
			   GElf_Rela *out)
{
	if (section->header.sh_type == SHT_RELA)
		return gelf_getrela(data, (int)position, out);
	GElf_Rel plain;
	if (!gelf_getrel(data, (int)position, &plain))
		return false;
	*out = (GElf_Rela){ .r_offset = plain.r_offset, .r_info = plain.r_info };
	return true;
}

static const char *target_name(const struct plt_reader *reader,
			       const struct op_elf_symbols *symbols, const GElf_Rela *relocation)
{
	const struct op_elf_file *file = reader->file;
	if (GELF_R_TYPE(relocation->r_info) == reader->format->irelative) {
		uint64_t resolver = relocation->r_addend
					    ? (uint64_t)relocation->r_addend
					    : stored_addend(file, relocation->r_offset);
		resolver = op_arch_code_address(file->arch, resolver);
		const char *name = op_symtab_resolver_name(reader->symtab, resolver + file->shift);
		return name ? name : "*ABS*"; /* as objdump has it */
	}
	struct op_elf_symbol symbol;
	const bool found = op_elf_symbols_get(symbols, GELF_R_SYM(relocation->r_info), &symbol);
	return found && *symbol.name ? symbol.name : NULL;
}

/* Backwards, since the many relative relocations come first and are of no interest. */
static struct op_error *name_slots(struct plt_reader *reader, const struct op_section *section)
{
	const struct op_elf_symbols symbols =
		op_elf_file_symbols(reader->file, reader->file->dynsym);
	Elf_Data *data = elf_getdata(section->handle, NULL);
	size_t left =
		data && section->header.sh_entsize ? data->d_size / section->header.sh_entsize : 0;
	GElf_Rela relocation;
	while (left && reader->named < reader->slots.count &&
	       get_relocation(section, data, --left, &relocation)) {
		struct slot *slot = op_table_find(&reader->slots, &relocation.r_offset);
		const char *name =
			slot && !slot->named ? target_name(reader, &symbols, &relocation) : NULL;
		if (!name)
			continue;
		slot->named = true;
		reader->named++;
		OP_TRY(add_candidate(reader->symtab, name, "@plt", slot->entry_vaddr,
				     OP_MIN(slot->entry_vaddr + reader->format->most_bytes,
					    slot->section->vaddr + slot->section->header.sh_size)));
	}
	return NULL;
}

static struct op_error *read_entries(struct plt_reader *reader)
{
	const struct op_elf_file *file = reader->file;
	OP_VEC_EACH(section, &file->sections)
		if (is_plt(section))
			OP_TRY(find_slots(reader, section));
	for (size_t i = file->sections.count; i--;) {
		const GElf_Shdr *header = &file->sections.items[i].header;
		if ((header->sh_type == SHT_RELA || header->sh_type == SHT_REL) &&
		    (header->sh_flags & SHF_ALLOC))
			OP_TRY(name_slots(reader, &file->sections.items[i]));
	}
	return NULL;
}

static struct op_error *add_synthetic(struct op_symtab *symtab, const struct op_elf_file *file,
				      bfd *object)
{
	const long bytes = bfd_get_dynamic_symtab_upper_bound(object);
	OP_AUTO_FREE asymbol **dynamic = bytes > 0 ? malloc((size_t)bytes) : NULL;
	const long dynamic_count = dynamic ? bfd_canonicalize_dynamic_symtab(object, dynamic) : 0;
	if (dynamic_count <= 0)
		return NULL;
	OP_AUTO_FREE asymbol *made = NULL;
	const long count = bfd_get_synthetic_symtab(object, 0, NULL, dynamic_count, dynamic, &made);
	for (long i = 0; i < count; i++) {
		const uint64_t vaddr = bfd_asymbol_value(&made[i]) + file->shift;
		const struct op_section *section = op_elf_file_code_at(file, vaddr);
		if (section && op_text_ends_with(made[i].name, "@plt"))
			OP_TRY(add_candidate(symtab, made[i].name, "", vaddr,
					     section->vaddr + section->header.sh_size));
	}
	return NULL;
}

static void stay_silent(const char *format, va_list arguments)
{
	(void)format;
	(void)arguments;
}

static struct op_error *ask_libbfd(struct op_symtab *symtab, const struct op_elf_file *file)
{
	bfd_init();
	bfd_set_error_handler(stay_silent);
	const int fd = op_elf_file_reopen(file);
	bfd *object = fd < 0 ? NULL : bfd_fdopenr(file->path, NULL, fd); /* which takes fd over */
	if (!object)
		return NULL;

	/* Variants of one target for several systems may all accept the file; any will do. */
	OP_AUTO_FREE char **targets = NULL;
	bool known = bfd_check_format_matches(object, bfd_object, &targets);
	if (!known && targets && bfd_find_target(targets[0], object))
		known = bfd_check_format(object, bfd_object);
	struct op_error *err = known ? add_synthetic(symtab, file, object) : NULL;
	bfd_close(object);
	return err;
}

struct op_error *op_symtab_add_plt(struct op_symtab *symtab, const struct op_elf_file *file)
{
	OP_LOCAL(plt_reader)
	reader = { .symtab = symtab, .file = file, .format = &file->arch->plt };
	if (reader.format->read_entry)
		OP_TRY(read_entries(&reader));
	if (!reader.named && file->dynsym && op_elf_file_section(file, ".plt") &&
	    (!reader.format->read_entry || file->image.big_endian))
		OP_TRY(ask_libbfd(symtab, file));

	/* The code before the first entry calls the dynamic linker, and gets the section's name. */
	OP_VEC_EACH(section, &file->sections)
		if (is_plt(section) && section->header.sh_size)
			OP_TRY(add_candidate(symtab, section->name, "", section->vaddr,
					     section->vaddr + section->header.sh_size));
	return NULL;
}
