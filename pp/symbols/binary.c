#include "pp/symbols/binary.h"

#include "pp/symbols/binary_private.h"

bool op_binary_vaddr(const struct op_binary *binary, uint64_t offset, uint64_t *vaddr)
{
	const struct op_lookup *lookup = &binary->lookup;
	if (offset == OP_OFFSET_OTHER || lookup->image.kind == OP_IMAGE_UNKNOWN)
		return false;
	if (lookup->image.kind != OP_IMAGE_FILE && lookup->image.kind != OP_IMAGE_VDSO) {
		*vaddr = lookup->kernel_vaddr + offset;
		return true;
	}
	if (op_lookup_layout(lookup)->segments.count)
		return op_image_vaddr(op_lookup_layout(lookup), offset, vaddr);

	/* Saved symbols are by offset, and need no segments. */
	if (lookup->files.count || !lookup->image.symbols.count)
		return false;
	*vaddr = offset;
	return true;
}

uint64_t op_binary_shown_vaddr(const struct op_binary *binary, uint64_t vaddr)
{
	return op_image_address(&binary->lookup.image, vaddr);
}

struct op_target op_binary_target(const struct op_binary *binary)
{
	const struct op_lookup *lookup = &binary->lookup;
	const struct op_elf_file *file = lookup->files.count ? lookup->files.items[0] : NULL;
	const struct op_image *image = file ? &file->image : &lookup->image;
	return (struct op_target){ .elf_machine = image->elf_machine,
				   .word_bytes = image->word_bytes,
				   .big_endian = image->big_endian,
				   .elf_type = file ? file->traits.type : 0,
				   .elf_flags = file ? file->traits.flags : 0,
				   .bolted = file && file->traits.bolted };
}

const struct op_segment *op_binary_segments(const struct op_binary *binary, size_t *count)
{
	const struct op_image *layout = op_lookup_layout(&binary->lookup);
	*count = layout->segments.count;
	return layout->segments.items;
}

static bool section_holds(const struct op_elf_file *file, const char *name, const char *text)
{
	const struct op_section *section = op_elf_file_section(file, name);
	const uint8_t *bytes = op_elf_file_bytes(file, section);
	return bytes && memmem(bytes, section->header.sh_size, text, strlen(text));
}

enum op_language op_binary_language(const struct op_binary *binary)
{
	OP_VEC_EACH(file, &binary->lookup.files) {
		if (op_elf_file_section(*file, ".go.buildinfo") ||
		    op_elf_file_section(*file, ".note.go.buildid"))
			return OP_LANGUAGE_GO;
		/* Older versions leave no comment, but panics name the standard library's files. */
		if (section_holds(*file, ".comment", "rustc version") ||
		    section_holds(*file, ".rodata", "library/core/src/"))
			return OP_LANGUAGE_RUST;
	}
	return OP_LANGUAGE_OTHER;
}

const struct op_symbol *op_binary_symbols(const struct op_binary *binary, size_t *count)
{
	*count = binary->symtab.symbols.count;
	return binary->symtab.symbols.items;
}

static const struct op_symbol *find_symbol(const struct op_binary *binary, uint64_t vaddr,
					   uint64_t *end_vaddr)
{
	const struct op_range *extent = op_ranges_find(&binary->symtab.extents, vaddr, end_vaddr);
	return extent ? &binary->symtab.symbols.items[extent->item] : NULL;
}

const struct op_symbol *op_binary_symbol_at(const struct op_binary *binary, uint64_t vaddr)
{
	return find_symbol(binary, vaddr, NULL);
}

bool op_binary_names_any(const struct op_binary *binary, uint64_t low_vaddr, uint64_t end_vaddr)
{
	uint64_t next_vaddr = end_vaddr;
	return find_symbol(binary, low_vaddr, &next_vaddr) || next_vaddr < end_vaddr;
}

static struct op_elf_file *code_file(struct op_binary *binary)
{
	if (!binary->lookup.roles[OP_FILE_CODE])
		op_error_free(op_lookup_search(&binary->lookup, OP_NEED_CODE, true));
	return binary->lookup.roles[OP_FILE_CODE];
}

bool op_binary_unnamed_function(struct op_binary *binary, uint64_t vaddr, uint64_t *low_vaddr,
				uint64_t *end_vaddr)
{
	uint64_t end = UINT64_MAX;
	const struct op_range *function =
		op_ranges_find(op_unwind_bounds(code_file(binary)), vaddr, &end);
	if (!function || find_symbol(binary, vaddr, &end))
		return false;
	const struct op_ranges *named = &binary->symtab.extents;
	const size_t before = OP_COUNT_LEADING(at, named->count, named->items[at].low <= vaddr);
	*low_vaddr = OP_MAX(function->low, before ? named->items[before - 1].end : 0);
	*end_vaddr = end;
	return true;
}

static const struct op_section *data_at(const struct op_elf_file *file, uint64_t vaddr)
{
	OP_VEC_EACH(section, &file->sections)
		if (file->traits.type != ET_REL && (section->header.sh_flags & SHF_ALLOC) &&
		    section->header.sh_type != SHT_NOBITS &&
		    vaddr - section->vaddr < section->header.sh_size)
			return section;
	return NULL;
}

const uint8_t *op_binary_code(struct op_binary *binary, uint64_t vaddr, size_t *size)
{
	const struct op_elf_file *file = code_file(binary);
	const struct op_section *section = file ? op_elf_file_code_at(file, vaddr) : NULL;
	if (file && !section)
		section = data_at(file, vaddr);
	const uint8_t *bytes = section ? op_elf_file_bytes(file, section) : NULL;
	if (!bytes)
		return NULL;
	*size = section->header.sh_size - (vaddr - section->vaddr);
	return bytes + (vaddr - section->vaddr);
}

static const uint8_t *view_bytes(void *binary, uint64_t vaddr, size_t *size)
{
	return op_binary_code(binary, vaddr, size);
}

static enum op_code_kind view_kind(void *self, uint64_t vaddr, uint64_t *end_vaddr)
{
	const struct op_binary *binary = self;
	*end_vaddr = UINT64_MAX;
	const struct op_range *mapped = op_ranges_find(&binary->symtab.kinds, vaddr, end_vaddr);
	if (mapped)
		return (enum op_code_kind)mapped->item;
	const struct op_symbol *symbol = find_symbol(binary, vaddr, end_vaddr);
	return symbol && symbol->thumb ? OP_CODE_THUMB : OP_CODE_NATIVE;
}

static const char *view_symbol(void *binary, uint64_t vaddr, uint64_t *start_vaddr)
{
	const struct op_symbol *symbol = op_binary_symbol_at(binary, vaddr);
	*start_vaddr = symbol ? symbol->vaddr : 0;
	return symbol ? symbol->name : NULL;
}

struct op_code_view op_binary_code_view(struct op_binary *binary)
{
	return (struct op_code_view){ binary, view_bytes, view_kind, view_symbol };
}

bool op_binary_position(struct op_binary *binary, uint64_t vaddr, struct op_source_position *out)
{
	if (!op_binary_has_source(binary))
		return false;
	return binary->debug_info ? op_debug_info_position(binary->debug_info, vaddr, out)
				  : op_go_names_position(&binary->go, vaddr, out);
}

struct op_error *op_binary_inline_chain(struct op_binary *binary, uint64_t vaddr,
					struct op_inline_chain *chain)
{
	chain->frames.count = 0;
	chain->producer = NULL;
	chain->end_vaddr = UINT64_MAX;
	if (!op_binary_has_source(binary))
		return NULL;
	return binary->debug_info ? op_debug_info_chain(binary->debug_info, vaddr, chain)
				  : op_go_names_chain(&binary->go, vaddr, chain);
}

static bool has_dwarf(struct op_binary *binary)
{
	return op_binary_has_source(binary) && binary->debug_info;
}

struct op_error *op_binary_icf_group(struct op_binary *binary, uint64_t vaddr,
				     struct op_icf_group **out)
{
	*out = NULL;
	return has_dwarf(binary) ? op_debug_info_icf_group(binary->debug_info, vaddr, out) : NULL;
}

const char *op_binary_path(struct op_binary *binary, enum op_file_role role)
{
	if (role == OP_FILE_DEBUG && !has_dwarf(binary))
		return NULL;
	const struct op_elf_file *file =
		role == OP_FILE_CODE ? code_file(binary) : binary->lookup.roles[role];
	if (!file && role == OP_FILE_SYMBOLS &&
	    binary->symtab.symbols.count > binary->saved_symbols_used)
		file = binary->lookup.roles[OP_FILE_CODE];
	return file && file->status.st_mode ? file->path : NULL;
}

struct op_cursor op_binary_contents(struct op_binary *binary)
{
	const struct op_elf_file *file = code_file(binary);
	return op_cursor_over(file ? file->bytes : NULL, file ? file->size : 0, false);
}

const char *op_binary_archive(struct op_binary *binary)
{
	return code_file(binary) ? code_file(binary)->archive_path : NULL;
}

struct op_error *op_binary_companions(struct op_binary *binary, struct op_companions *out)
{
	if (!has_dwarf(binary))
		return NULL;
	const struct op_elf_file *shared = binary->supplement.roles[OP_FILE_DEBUG];
	if (shared) {
		OP_TRY(op_strings_add(&out->paths, shared->path));
		OP_TRY(op_strings_add(&out->names, op_text_base_name(shared->path)));
	}
	const char *package = op_debug_info_package(binary->debug_info);
	if (package) {
		OP_TRY(op_strings_add(&out->paths, package));
		OP_TRY(op_strings_addf(&out->names, "%s.dwp",
				       op_text_base_name(binary->lookup.image.paths.items[0])));
	}
	return op_debug_info_split_files(binary->debug_info, out);
}

const char *op_binary_kallsyms(const struct op_binary *binary)
{
	return binary->lookup.kallsyms;
}

const char *op_binary_warning(const struct op_binary *binary)
{
	return binary->warning;
}

bool op_binary_is_in_doubt(const struct op_binary *binary)
{
	return binary->lookup.doubt;
}

bool op_binary_is_replaced(const struct op_binary *binary)
{
	const struct op_lookup *lookup = &binary->lookup;
	return lookup->image.kind == OP_IMAGE_FILE && lookup->replaced && !lookup->files.count;
}
