#include "pp/symbols/dwarf/debug_info.h"

#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <libgen.h>

#include "pp/symbols/dwarf/icf.h"
#include "pp/symbols/dwarf/unit.h"
#include "pp/symbols/elf/decompress.h"

enum {
	COMPRESS_ZSTD = 2 /* ELFCOMPRESS_ZSTD, which older headers lack */
};

struct dwarf_file {
	Dwarf *dwarf;
	Elf *elf;
	Dwfl *relocator; /* for a module; it then owns the other two */
	OP_VEC(struct op_buffer) decompressed;
};

/* A section of code, and the address that the DWARF has for it. */
struct code_section {
	uint64_t vaddr;
	uint64_t size;
	uint64_t address;
};

struct op_debug_info {
	struct dwarf_file main;
	struct dwarf_file supplement;
	struct dwarf_file package; /* with no Dwarf */
	struct op_elf_file *package_file;
	OP_VEC(struct code_section) sections;
	struct op_dwarf_shared shared;
	OP_VEC(struct op_dwarf_unit) units;
	struct op_ranges extents; /* clang writes no .debug_aranges, so we index units ourselves */
	struct op_icf_index icf;
};

void op_inline_chain_release(struct op_inline_chain *chain)
{
	op_vec_release(&chain->frames);
}

void op_companions_release(struct op_companions *companions)
{
	op_strings_release(&companions->names);
	op_strings_release(&companions->paths);
}

static void dwarf_file_release(struct dwarf_file *handles)
{
	if (handles->relocator) {
		dwfl_end(handles->relocator);
	} else {
		dwarf_end(handles->dwarf);
		elf_end(handles->elf);
	}
	OP_VEC_EACH(buffer, &handles->decompressed)
		op_buffer_release(buffer);
	op_vec_release(&handles->decompressed);
}

void op_debug_info_free(struct op_debug_info *info)
{
	if (!info)
		return;
	OP_VEC_EACH(unit, &info->units) {
		op_packaged_unit_free(unit->packaged);
		op_dwarf_unit_release(unit);
	}
	op_vec_release(&info->units);
	op_icf_index_release(&info->icf);
	op_ranges_release(&info->extents);
	op_vec_release(&info->sections);
	op_ranges_release(&info->shared.code);
	op_ranges_release(&info->shared.starts.extents);
	dwarf_file_release(&info->main);
	dwarf_file_release(&info->supplement);
	dwarf_file_release(&info->package);
	op_elf_file_free(info->package_file);
	free(info->shared.directory);
	free(info);
}

/* libdw decompresses zlib sections itself, but zstd ones only from version 0.189. */
static struct op_error *decompress_zstd_sections(struct dwarf_file *handles,
						 const struct op_elf_file *file)
{
	const size_t header_bytes = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
	for (size_t i = 0; i < file->sections.count; i++) {
		const uint8_t *bytes = op_elf_file_bytes(file, &file->sections.items[i]);
		GElf_Shdr header = file->sections.items[i].header;
		Elf_Scn *section = elf_getscn(handles->elf, i);
		GElf_Chdr compression;
		if (!bytes || !(header.sh_flags & SHF_COMPRESSED) ||
		    !gelf_getchdr(section, &compression) || compression.ch_type != COMPRESS_ZSTD)
			continue;
		OP_TRY(op_vec_push(&handles->decompressed, (struct op_buffer){ 0 }));
		struct op_buffer *plain =
			&handles->decompressed.items[handles->decompressed.count - 1];
		OP_TRY(op_decompress(bytes + header_bytes, header.sh_size - header_bytes, plain));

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
static struct op_error *open_relocated(struct dwarf_file *handles, const char *path, int *fd)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = no_other_debug_file,
						  .section_address = dwfl_offline_section_address };
	handles->relocator = dwfl_begin(&callbacks);
	Dwfl_Module *module = dwfl_report_offline(handles->relocator, "", path, *fd);
	if (module) {
		Dwarf_Addr bias = 0;
		*fd = -1;
		dwfl_report_end(handles->relocator, NULL, NULL);
		handles->dwarf = dwfl_module_getdwarf(module, &bias);
	}
	if (!handles->dwarf)
		return op_error_new("its DWARF is unreadable: %s", dwfl_errmsg(-1));
	handles->elf = dwarf_getelf(handles->dwarf);
	return NULL;
}

static struct op_error *open_dwarf_file(struct dwarf_file *handles, const struct op_elf_file *file,
					bool relocate)
{
	OP_AUTO_CLOSE int fd = op_elf_file_reopen(file);
	if (fd < 0)
		return op_error_new("it changed while it was being read");
	if (relocate)
		return open_relocated(handles, file->path, &fd);

	handles->elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	OP_TRY(decompress_zstd_sections(handles, file));
	handles->dwarf = handles->elf ? dwarf_begin_elf(handles->elf, DWARF_C_READ, NULL) : NULL;
	if (!handles->dwarf || elf_cntl(handles->elf, ELF_C_FDREAD))
		return op_error_new("its DWARF is unreadable: %s", dwarf_errmsg(-1));
	return NULL;
}

/* The section ".debug_NAME", decompressed, and relocated if libdwfl opened the file. */
static struct op_cursor debug_section(const struct dwarf_file *handles,
				      const struct op_elf_file *file, const char *name)
{
	const struct op_section *section = NULL;
	for (int old_style = 0; !section && old_style < 2; old_style++) {
		char whole[32];
		OP_SET_TEXT(whole, ".%sdebug_%s", old_style ? "z" : "", name);
		section = op_elf_file_section(file, whole);
	}
	if (!section)
		return (struct op_cursor){ 0 };
	Elf_Scn *handle = elf_getscn(handles->elf, elf_ndxscn(section->handle));
	if (!handles->dwarf) /* else libdw has done it. It fails if there is nothing to do. */
		(void)(section->name[1] == 'z' ? elf_compress_gnu(handle, 0, 0)
					       : elf_compress(handle, 0, 0));
	const Elf_Data *data = elf_getdata(handle, NULL);
	return data && data->d_buf
		       ? op_cursor_over(data->d_buf, data->d_size, file->image.big_endian)
		       : (struct op_cursor){ 0 };
}

struct op_error *op_debug_info_open(const struct op_elf_file *file, struct op_debug_info **out)
{
	OP_SCOPED(op_debug_info) info = calloc(1, sizeof *info);
	if (!info)
		return op_error_no_memory();
	OP_AUTO_FREE char *real = realpath(file->path, NULL);
	OP_TRY(op_text_set(&info->shared.directory, real ? dirname(real) : "."));
	OP_TRY(open_dwarf_file(&info->main, file, file->traits.type == ET_REL));

	for (size_t i = 0; i < file->sections.count; i++) {
		const struct op_section *section = &file->sections.items[i];
		GElf_Shdr header;
		if (!section->placed || !gelf_getshdr(elf_getscn(info->main.elf, i), &header))
			continue;
		const struct code_section code = { section->vaddr, header.sh_size, header.sh_addr };
		const struct op_range range = { .low = code.address,
						.end = code.address + code.size };
		OP_TRY(op_vec_push(&info->sections, code));
		OP_TRY(op_vec_push(&info->shared.code, range));
	}
	OP_TRY(op_ranges_index(&info->shared.code));
	info->shared.line_programs = debug_section(&info->main, file, "line");
	info->shared.starts.file = file;
	*out = OP_MOVE(info);
	return NULL;
}

const char *op_debug_info_supplement(struct op_debug_info *info, struct op_identity *identity,
				     const char **directory)
{
	*directory = info->shared.directory;
	const char *path = NULL;
	const void *build_id = NULL;
	const ssize_t size = dwelf_dwarf_gnu_debugaltlink(info->main.dwarf, &path, &build_id);
	if (size <= 0)
		return NULL;
	op_identity_set_build_id(identity, build_id, (size_t)size);
	return path;
}

struct op_error *op_debug_info_index(struct op_debug_info *info,
				     const struct op_elf_file *supplement)
{
	if (supplement) {
		OP_TRY(open_dwarf_file(&info->supplement, supplement, false));
		dwarf_setalt(info->main.dwarf, info->supplement.dwarf);
	}
	struct op_dwarf_unit unit = { .shared = &info->shared };
	for (Dwarf_CU *at = NULL;
	     !dwarf_get_units(info->main.dwarf, at, &at, NULL, NULL, &unit.die, NULL);) {
		if (!unit.die.addr)
			continue;
		OP_TRY(op_vec_push(&info->units, unit));
		OP_TRY(op_dwarf_unit_add_ranges(&unit, &unit.die, (uint32_t)info->units.count - 1,
						&info->extents));
	}
	return op_ranges_index(&info->extents);
}

bool op_debug_info_is_split(struct op_debug_info *info)
{
	OP_VEC_EACH(unit, &info->units)
		if (op_dwarf_unit_split_name(unit))
			return true;
	return false;
}

struct op_error *op_debug_info_use_package(struct op_debug_info *info, const char *path)
{
	static const char *const names[] = {
		[OP_SPLIT_INFO] = "info.dwo",
		[OP_SPLIT_ABBREV] = "abbrev.dwo",
		[OP_SPLIT_STR_OFFSETS] = "str_offsets.dwo",
		[OP_SPLIT_RNGLISTS] = "rnglists.dwo",
		[OP_SPLIT_STR] = "str.dwo",
		[OP_SPLIT_CU_INDEX] = "cu_index",
	};
	OP_SCOPED(op_elf_file) file = NULL;
	OP_TRY(op_elf_file_open(path, NULL, 0, &file));
	OP_AUTO_CLOSE const int fd = op_elf_file_reopen(file);
	OP_LOCAL(dwarf_file) handles = { .elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL) };
	if (!handles.elf || elf_cntl(handles.elf, ELF_C_FDREAD))
		return op_error_new("it changed while it was being read");
	OP_TRY(decompress_zstd_sections(&handles, file));

	struct op_package package;
	for (size_t i = 0; i < OP_COUNT_OF(names); i++)
		package.sections[i] = debug_section(&handles, file, names[i]);
	const struct op_elf_file *skeletons = info->shared.starts.file;
	package.sections[OP_SPLIT_ADDR] = debug_section(&info->main, skeletons, "addr");
	package.sections[OP_SPLIT_RANGES] = debug_section(&info->main, skeletons, "ranges");
	OP_VEC_EACH(unit, &info->units)
		if (op_package_has(&package, &unit->die)) {
			info->shared.package = package;
			OP_SWAP(info->package, handles);
			OP_SWAP(info->package_file, file);
			return NULL;
		}
	return op_error_new("it is not a package of this build's units");
}

const char *op_debug_info_package(const struct op_debug_info *info)
{
	return info->package_file ? info->package_file->path : NULL;
}

/* An address of the binary as the DWARF has it, its unit, and where that answer ends. */
struct location {
	struct op_dwarf_unit *unit; /* or NULL */
	uint64_t address;
	uint64_t end;
};

static struct location locate(struct op_debug_info *info, uint64_t vaddr)
{
	struct location location = { .address = vaddr, .end = UINT64_MAX };
	OP_VEC_EACH(code_section, &info->sections) {
		if (code_section->vaddr > vaddr)
			location.end = OP_MIN(location.end, code_section->vaddr);
		if (vaddr - code_section->vaddr >= code_section->size)
			continue;
		location.address = code_section->address + (vaddr - code_section->vaddr);
		location.end = code_section->address + code_section->size;
		const struct op_range *extent =
			op_ranges_find(&info->extents, location.address, &location.end);
		location.unit = extent ? &info->units.items[extent->item] : NULL;
		break;
	}
	return location;
}

bool op_debug_info_position(struct op_debug_info *info, uint64_t vaddr,
			    struct op_source_position *out)
{
	struct location location = locate(info, vaddr);
	return location.unit &&
	       op_dwarf_unit_position(location.unit, location.address, out, &location.end);
}

struct op_error *op_debug_info_chain(struct op_debug_info *info, uint64_t vaddr,
				     struct op_inline_chain *chain)
{
	struct location location = locate(info, vaddr);
	if (location.unit)
		OP_TRY(op_dwarf_unit_chain(location.unit, location.address, chain, &location.end));
	chain->end_vaddr =
		vaddr + (location.end > location.address ? location.end - location.address : 1);
	return NULL;
}

struct op_error *op_debug_info_icf_group(struct op_debug_info *info, uint64_t vaddr,
					 struct op_icf_group **out)
{
	const uint64_t address = locate(info, vaddr).address;
	OP_SCOPED(op_icf_group) group = calloc(1, sizeof *group);
	if (!group)
		return op_error_no_memory();
	group->bias = address - vaddr;
	OP_TRY(op_icf_group_find(&info->icf, info->units.items, info->units.count, address, group));
	*out = group->functions.count ? OP_MOVE(group) : NULL;
	return NULL;
}

struct op_error *op_debug_info_split_files(struct op_debug_info *info, struct op_companions *out)
{
	OP_VEC_EACH(unit, &info->units) {
		const char *name = op_dwarf_unit_split_name(unit);
		if (!name || op_package_has(&info->shared.package, &unit->die))
			continue;
		OP_AUTO_FREE char *path = op_dwarf_unit_split_path(unit);
		OP_TRY(op_strings_add(&out->paths, path ? path : ""));
		OP_TRY(op_strings_add(&out->names, name));
	}
	return NULL;
}
