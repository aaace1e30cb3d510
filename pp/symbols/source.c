#include "pp/symbols/source.h"

#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <libgen.h>

#include "pp/symbols/folded.h"
#include "pp/symbols/unit.h"
#include "pp/symbols/unpack.h"

enum {
	COMPRESS_ZSTD = 2 /* ELFCOMPRESS_ZSTD, which older headers lack */
};

struct reader {
	Dwarf *dwarf;
	Elf *elf;
	Dwfl *relocator; /* for a module; it then owns the other two */
	OP_VEC(struct op_buffer) unpacked;
};

/* A section of code, and the address that the DWARF has for it. */
struct window {
	uint64_t vaddr;
	uint64_t size;
	uint64_t address;
};

struct op_source {
	char *directory;
	struct reader main;
	struct reader supplement;
	OP_VEC(struct window) windows;
	struct op_dwarf_shared shared;
	OP_VEC(struct op_dwarf_unit) units;
	struct op_ranges extents; /* clang writes no .debug_aranges, so we index units ourselves */
	struct op_fold_index folds;
};

static void reader_release(struct reader *reader)
{
	if (reader->relocator) {
		dwfl_end(reader->relocator);
	} else {
		dwarf_end(reader->dwarf);
		elf_end(reader->elf);
	}
	OP_VEC_EACH(buffer, &reader->unpacked)
		op_buffer_release(buffer);
	op_vec_release(&reader->unpacked);
}

void op_source_free(struct op_source *source)
{
	if (!source)
		return;
	OP_VEC_EACH(unit, &source->units)
		op_dwarf_unit_release(unit);
	op_vec_release(&source->units);
	op_fold_index_release(&source->folds);
	op_ranges_release(&source->extents);
	op_vec_release(&source->windows);
	op_ranges_release(&source->shared.code);
	op_function_starts_release(&source->shared.starts);
	reader_release(&source->main);
	reader_release(&source->supplement);
	free(source->directory);
	free(source);
}

/* libdw unpacks zlib sections itself, but zstd ones only from version 0.189. */
static struct op_error *unpack_zstd_sections(struct reader *reader, const struct op_elf_file *file)
{
	const size_t header_bytes = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
	for (size_t i = 0; i < file->sections.count; i++) {
		const uint8_t *bytes = op_elf_file_bytes(file, &file->sections.items[i]);
		GElf_Shdr header = file->sections.items[i].header;
		Elf_Scn *section = elf_getscn(reader->elf, i);
		GElf_Chdr packing;
		if (!bytes || !(header.sh_flags & SHF_COMPRESSED) ||
		    !gelf_getchdr(section, &packing) || packing.ch_type != COMPRESS_ZSTD)
			continue;
		OP_TRY(op_vec_push(&reader->unpacked, (struct op_buffer){ 0 }));
		struct op_buffer *plain = &reader->unpacked.items[reader->unpacked.count - 1];
		OP_TRY(op_unpack(bytes + header_bytes, header.sh_size - header_bytes, plain));

		Elf_Data *data = elf_getdata(section, NULL);
		header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
		if (!data || !gelf_update_shdr(section, &header))
			return op_error_new("cannot unpack its DWARF: %s", elf_errmsg(-1));
		data->d_buf = plain->bytes;
		data->d_size = plain->size;
		data->d_type = ELF_T_BYTE;
	}
	return NULL;
}

static int no_other_debug_file(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr base,
			       const char *path, const char *link, GElf_Word crc, char **found)
{
	(void)module, (void)user, (void)name, (void)base, (void)path, (void)link, (void)crc;
	*found = NULL;
	return -1;
}

/* A module's DWARF is not yet relocated. libdwfl gives its sections addresses and does that. */
static struct op_error *open_relocated(struct reader *reader, const char *path, int *fd)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = no_other_debug_file,
						  .section_address = dwfl_offline_section_address };
	reader->relocator = dwfl_begin(&callbacks);
	Dwfl_Module *module = dwfl_report_offline(reader->relocator, "", path, *fd);
	if (module) {
		Dwarf_Addr bias = 0;
		*fd = -1;
		dwfl_report_end(reader->relocator, NULL, NULL);
		reader->dwarf = dwfl_module_getdwarf(module, &bias);
	}
	if (!reader->dwarf)
		return op_error_new("its DWARF is unreadable: %s", dwfl_errmsg(-1));
	reader->elf = dwarf_getelf(reader->dwarf);
	return NULL;
}

static struct op_error *open_reader(struct reader *reader, const struct op_elf_file *file,
				    bool relocate)
{
	OP_AUTO_CLOSE int fd = op_elf_file_reopen(file);
	if (fd < 0)
		return op_error_new("it changed while it was being read");
	if (relocate)
		return open_relocated(reader, file->path, &fd);

	reader->elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	OP_TRY(unpack_zstd_sections(reader, file));
	reader->dwarf = reader->elf ? dwarf_begin_elf(reader->elf, DWARF_C_READ, NULL) : NULL;
	if (!reader->dwarf || elf_cntl(reader->elf, ELF_C_FDREAD))
		return op_error_new("its DWARF is unreadable: %s", dwarf_errmsg(-1));
	return NULL;
}

/* libdw has unpacked the section by now, and libdwfl has relocated it. */
static struct op_cursor line_programs_of(const struct reader *reader,
					 const struct op_elf_file *file)
{
	const struct op_section *section = op_elf_file_section(file, ".debug_line");
	if (!section)
		section = op_elf_file_section(file, ".zdebug_line");
	const Elf_Data *data =
		section ? elf_getdata(
				  elf_getscn(reader->elf, (size_t)(section - file->sections.items)),
				  NULL)
			: NULL;
	return data && data->d_buf
		       ? op_cursor_over(data->d_buf, data->d_size, file->image.big_endian)
		       : (struct op_cursor){ 0 };
}

struct op_error *op_source_open(const struct op_elf_file *file, struct op_source **out)
{
	OP_SCOPED(op_source) source = calloc(1, sizeof *source);
	if (!source)
		return op_error_no_memory();
	OP_AUTO_FREE char *real = realpath(file->path, NULL);
	OP_TRY(op_text_set(&source->directory, real ? dirname(real) : "."));
	OP_TRY(open_reader(&source->main, file, file->traits.type == ET_REL));

	for (size_t i = 0; i < file->sections.count; i++) {
		const struct op_section *section = &file->sections.items[i];
		GElf_Shdr header;
		if (section->placed && gelf_getshdr(elf_getscn(source->main.elf, i), &header))
			OP_TRY(op_vec_push(&source->windows,
					   (struct window){ .vaddr = section->vaddr,
							    .size = header.sh_size,
							    .address = header.sh_addr }));
	}
	OP_VEC_EACH(window, &source->windows)
		OP_TRY(op_vec_push(&source->shared.code,
				   (struct op_range){ .low = window->address,
						      .end = window->address + window->size }));
	OP_TRY(op_ranges_index(&source->shared.code));
	source->shared.line_programs = line_programs_of(&source->main, file);
	source->shared.starts.file = file;
	*out = OP_MOVE(source);
	return NULL;
}

const char *op_source_directory(const struct op_source *source)
{
	return source->directory;
}

const char *op_source_supplement(struct op_source *source, struct op_identity *identity)
{
	const char *path = NULL;
	const void *build_id = NULL;
	const ssize_t size = dwelf_dwarf_gnu_debugaltlink(source->main.dwarf, &path, &build_id);
	if (size <= 0)
		return NULL;
	op_identity_set_build_id(identity, build_id, (size_t)size);
	return path;
}

struct op_error *op_source_index(struct op_source *source, const struct op_elf_file *supplement)
{
	if (supplement) {
		OP_TRY(open_reader(&source->supplement, supplement, false));
		dwarf_setalt(source->main.dwarf, source->supplement.dwarf);
	}
	struct op_dwarf_unit unit = { .shared = &source->shared };
	for (Dwarf_CU *at = NULL;
	     !dwarf_get_units(source->main.dwarf, at, &at, NULL, NULL, &unit.die, NULL);) {
		if (!unit.die.addr)
			continue;
		OP_TRY(op_vec_push(&source->units, unit));
		OP_TRY(op_dwarf_unit_add_ranges(&unit, &unit.die, (uint32_t)source->units.count - 1,
						&source->extents));
	}
	return op_ranges_index(&source->extents);
}

/* Where an address is in the DWARF, and up to where that stays so. */
struct spot {
	struct op_dwarf_unit *unit; /* or NULL */
	uint64_t address;
	uint64_t end;
};

static struct spot locate(struct op_source *source, uint64_t vaddr)
{
	struct spot spot = { .address = vaddr, .end = UINT64_MAX };
	OP_VEC_EACH(window, &source->windows) {
		if (window->vaddr > vaddr)
			spot.end = OP_MIN(spot.end, window->vaddr);
		if (vaddr - window->vaddr >= window->size)
			continue;
		spot.address = window->address + (vaddr - window->vaddr);
		spot.end = window->address + window->size;
		const struct op_range *extent =
			op_ranges_find(&source->extents, spot.address, &spot.end);
		spot.unit = extent ? &source->units.items[extent->item] : NULL;
		break;
	}
	return spot;
}

bool op_source_position(struct op_source *source, uint64_t vaddr, struct op_position *out)
{
	struct spot spot = locate(source, vaddr);
	return spot.unit && op_dwarf_unit_position(spot.unit, spot.address, out, &spot.end);
}

struct op_error *op_source_chain(struct op_source *source, uint64_t vaddr,
				 struct op_inline_chain *chain)
{
	struct spot spot = locate(source, vaddr);
	if (spot.unit)
		OP_TRY(op_dwarf_unit_chain(spot.unit, source->directory, spot.address, chain,
					   &spot.end));
	chain->end_vaddr = vaddr + (spot.end > spot.address ? spot.end - spot.address : 1);
	return NULL;
}

struct op_error *op_source_folded(struct op_source *source, uint64_t vaddr, struct op_folded **out)
{
	const uint64_t address = locate(source, vaddr).address;
	OP_SCOPED(op_folded) folded = calloc(1, sizeof *folded);
	if (!folded)
		return op_error_no_memory();
	folded->directory = source->directory;
	folded->bias = address - vaddr;
	OP_TRY(op_folded_find(&source->folds, source->units.items, source->units.count, address,
			      folded));
	*out = folded->functions.count ? OP_MOVE(folded) : NULL;
	return NULL;
}

struct op_error *op_source_split_files(struct op_source *source, struct op_companions *out)
{
	OP_VEC_EACH(unit, &source->units) {
		const char *name = op_dwarf_unit_split_name(unit);
		if (!name)
			continue;
		OP_AUTO_FREE char *path = op_dwarf_unit_split_path(unit, source->directory);
		OP_TRY(op_companions_add(out, name, path));
	}
	return NULL;
}
