/* Opens a binary: finds its files, chooses which symbol tables to use, and opens its DWARF when
 * that is first needed. */
#include "libop/base/terminal.h"
#include "pp/symbols/binary_private.h"
#include "pp/symbols/elf/placement.h"

void op_binary_free(struct op_binary *binary)
{
	if (!binary)
		return;
	op_debug_info_free(binary->debug_info);
	op_lookup_release(&binary->supplement);
	op_symtab_release(&binary->symtab);
	op_go_names_release(&binary->go);
	op_elf_file_free(binary->mini_debug_info);
	op_lookup_release(&binary->lookup);
	free(binary->warning);
	free(binary);
}

static const struct op_image *saved_symbols(const struct op_lookup *lookup)
{
	return lookup->image.symbols.count ? &lookup->image : &lookup->from_files;
}

/* The files that a report needs, which are worth a download or a long search. */
static unsigned essentials(const struct op_lookup *lookup)
{
	const struct op_image *image = &lookup->image;
	const bool program = image->kind == OP_IMAGE_FILE || image->kind == OP_IMAGE_VDSO;
	unsigned needs = program && !op_lookup_layout(lookup)->segments.count ? OP_NEED_CODE : 0;
	if (image->kind == OP_IMAGE_FILE ||
	    !(saved_symbols(lookup)->symbols.count || image->contents.size))
		needs |= OP_NEED_SYMBOLS;
	return needs;
}

/* An xz-compressed ELF file with the functions that .dynsym leaves out. */
static struct op_error *add_mini_debug_info(struct op_binary *binary,
					    const struct op_elf_file *code)
{
	const struct op_section *section = op_elf_file_section(code, ".gnu_debugdata");
	const uint8_t *bytes = op_elf_file_bytes(code, section);
	if (!bytes)
		return NULL;
	struct op_error *err = op_elf_file_open(code->path, bytes, section->header.sh_size,
						&binary->mini_debug_info);
	if (err)
		return op_lookup_note_error(&binary->lookup, "its MiniDebugInfo", err);
	struct op_elf_file *mini = binary->mini_debug_info;
	const char *misfit = op_place_program(mini, op_lookup_layout(&binary->lookup), code);
	if (misfit)
		return op_lookup_note(&binary->lookup, "its MiniDebugInfo", OP_ATTEMPT_MISMATCH,
				      misfit);
	return op_symtab_add_table(&binary->symtab, mini, mini->symtab);
}

/* Adds the symbols saved in the session, except in code that a full symbol table covers. */
static struct op_error *add_saved_symbols(struct op_binary *binary, const struct op_elf_file *full)
{
	const struct op_image *saved = saved_symbols(&binary->lookup);
	OP_TRY(op_vec_reserve(&binary->symtab.candidates, saved->symbols.count));
	OP_VEC_EACH(symbol, &saved->symbols) {
		struct op_symbol_candidate candidate = {
			.symbol = { .name = symbol->name,
				    .size = symbol->size,
				    .binding = OP_BINDING_GLOBAL },
			.function = true,
		};
		if (!symbol->size ||
		    !op_binary_vaddr(binary, symbol->offset, &candidate.symbol.vaddr) ||
		    (full && op_elf_file_code_at(full, candidate.symbol.vaddr)))
			continue;
		OP_TRY(op_vec_push(&binary->symtab.candidates, candidate));
		binary->saved_symbols_used++;
	}
	return NULL;
}

/* Go's table is as good as a full symbol table, but for any C that is linked in. */
static struct op_error *read_go_table(struct op_binary *binary)
{
	const struct op_elf_file *code = binary->lookup.roles[OP_FILE_CODE];
	if (!code || binary->go.file || binary->lookup.image.kind != OP_IMAGE_FILE)
		return NULL;
	return op_go_names_open(code, &binary->go);
}

static struct op_error *read_symbols(struct op_binary *binary)
{
	const struct op_lookup *lookup = &binary->lookup;
	const struct op_elf_file *code = lookup->roles[OP_FILE_CODE];
	const struct op_elf_file *full = lookup->roles[OP_FILE_SYMBOLS];
	if (lookup->doubt && lookup->image.symbols.count)
		return add_saved_symbols(binary, NULL); /* they are certain, and the file is not */

	if (full)
		OP_TRY(op_symtab_add_table(&binary->symtab, full, full->symtab));
	else if (code)
		OP_TRY(add_mini_debug_info(binary, code));
	if (code && !full) {
		OP_TRY(op_symtab_add_table(&binary->symtab, code, code->dynsym));
		OP_TRY(read_go_table(binary));
	}
	if (binary->go.table)
		OP_TRY(op_go_names_add_symbols(&binary->go, &binary->symtab));
	if (code && lookup->image.kind == OP_IMAGE_FILE)
		OP_TRY(op_symtab_add_plt(&binary->symtab, code));
	return add_saved_symbols(binary, full);
}

struct op_error *op_binary_open(struct op_finder *finder, const struct op_image *image,
				struct op_binary **out)
{
	OP_SCOPED(op_binary) binary = calloc(1, sizeof *binary);
	if (!binary)
		return op_error_no_memory();
	struct op_lookup *lookup = &binary->lookup;
	lookup->finder = finder;
	lookup->image = *image;
	lookup->build_id_is_shared = op_finder_build_id_is_shared(finder, image);
	op_progress_step("Finding the symbols of %s",
			 image->paths.count ? op_text_base_name(image->paths.items[0])
					    : "a binary");
	/* DWARF is not read yet, but only a file that has it is sure to have all of its symbols. */
	OP_TRY(op_lookup_search(lookup, OP_NEED_CODE | OP_NEED_SYMBOLS | OP_NEED_DEBUG, false));
	OP_TRY(op_lookup_recheck_debug_files(lookup));
	const size_t checked = lookup->files.count;
	OP_TRY(op_lookup_search(lookup, essentials(lookup), true));
	if (lookup->files.count > checked)
		OP_TRY(op_lookup_recheck_debug_files(lookup));
	lookup->frozen = true;

	OP_TRY(read_symbols(binary));
	/* A kernel's symbols are complete and it patches its own jumps, so none is measured. */
	OP_LOCAL(op_sizeless) sizeless = { .code = lookup->roles[OP_FILE_CODE],
					   .target = op_binary_target(binary) };
	OP_TRY(op_symtab_finish(&binary->symtab,
				image->kind == OP_IMAGE_KERNEL ? NULL : &sizeless));
	OP_TRY(op_binary_set_warning(binary));
	op_progress_step("Matching samples to code");
	*out = OP_MOVE(binary);
	return NULL;
}

/* libdw would open whatever lies at the path without checking it, so we find the file ourselves. */
static struct op_error *find_supplement(struct op_binary *binary, struct op_debug_info *debug_info)
{
	struct op_lookup *lookup = &binary->supplement;
	const char *directory;
	const char *path =
		op_debug_info_supplement(debug_info, &lookup->image.identity, &directory);
	if (!path)
		return NULL;
	lookup->finder = binary->lookup.finder;
	lookup->image.kind = OP_IMAGE_FILE;
	lookup->supplement = true;
	if (*path == '/')
		OP_TRY(op_lookup_try(lookup, OP_PATH_LIKELY, "%s%s", lookup->finder->root, path));
	else
		OP_TRY(op_lookup_try(lookup, OP_PATH_LIKELY, "%s/%s", directory, path));
	OP_TRY(op_lookup_search(lookup, OP_NEED_DEBUG, true));

	OP_VEC_EACH(attempt, &lookup->attempts)
		OP_TRY(op_lookup_note(&binary->lookup, attempt->location, attempt->result,
				      attempt->result == OP_ATTEMPT_USED
					      ? "shared debug information"
					      : attempt->reason));
	if (!lookup->roles[OP_FILE_DEBUG])
		return op_error_new("it needs the dwz file %s", path);
	return NULL;
}

/* A package is named after its binary. The ids of its units tell whether it is the right one. */
static struct op_error *list_package_paths(const struct op_lookup *lookup, struct op_strings *out)
{
	const char *recorded = lookup->image.paths.count ? lookup->image.paths.items[0] : "";
	OP_AUTO_FREE char *name = op_text_format("%s.dwp", op_text_base_name(recorded));
	if (!name)
		return op_error_no_memory();
	OP_VEC_EACH(file, &lookup->files) {
		OP_AUTO_FREE char *real = realpath((*file)->path, NULL);
		const char *path = real ? real : (*file)->path;
		OP_TRY(op_strings_addf(out, "%s.dwp", (*file)->path));
		OP_TRY(op_strings_addf(out, "%s.dwp", path));
		OP_TRY(op_strings_addf(out, "%.*s%s", (int)(op_text_base_name(path) - path), path,
				       name));
	}
	OP_TRY(op_strings_addf(out, "%s/usr/lib/debug%s.dwp", lookup->finder->root, recorded));
	OP_VEC_EACH(named, &lookup->finder->named)
		if (op_text_ends_with(named->path, ".dwp"))
			OP_TRY(op_strings_add(out, named->path));
	OP_VEC_EACH(tree, &lookup->finder->trees)
		OP_TRY(op_tree_by_file_name(tree, name, out));
	return NULL;
}

static struct op_error *find_package(struct op_binary *binary, struct op_debug_info *debug_info)
{
	OP_LOCAL(op_strings) paths = { 0 };
	if (op_debug_info_is_split(debug_info))
		OP_TRY(list_package_paths(&binary->lookup, &paths));
	OP_VEC_EACH(path, &paths) {
		struct op_error *err = op_debug_info_use_package(debug_info, *path);
		if (!err)
			return op_lookup_note(&binary->lookup, *path, OP_ATTEMPT_USED,
					      "a package of debug information");
		OP_TRY(op_lookup_note_error(&binary->lookup, *path, err));
	}
	return NULL;
}

static struct op_error *open_debug_info(struct op_binary *binary, const struct op_elf_file *file)
{
	OP_SCOPED(op_debug_info) debug_info = NULL;
	OP_TRY(op_debug_info_open(file, &debug_info));
	OP_TRY(find_supplement(binary, debug_info));
	OP_TRY(op_debug_info_index(debug_info, binary->supplement.roles[OP_FILE_DEBUG]));
	OP_TRY(find_package(binary, debug_info));
	binary->debug_info = OP_MOVE(debug_info);
	return NULL;
}

bool op_binary_has_source(struct op_binary *binary)
{
	if (binary->debug_info_sought)
		return binary->debug_info || binary->go.table;
	binary->debug_info_sought = true;
	struct op_lookup *lookup = &binary->lookup;
	op_error_free(op_lookup_search(lookup, OP_NEED_DEBUG, true));
	const struct op_elf_file *file = lookup->roles[OP_FILE_DEBUG];
	OP_SCOPED(op_error) err = file ? open_debug_info(binary, file) : NULL;
	OP_AUTO_FREE char *location = err ? op_text_format("the DWARF in %s", file->path) : NULL;
	if (location)
		op_error_free(op_lookup_note(lookup, location, OP_ATTEMPT_UNREADABLE, err->cause));
	if (!binary->debug_info) {
		op_error_free(op_lookup_search(lookup, OP_NEED_CODE, false));
		op_error_free(read_go_table(binary));
	}
	return binary->debug_info || binary->go.table;
}
