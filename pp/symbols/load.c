/* From an image to a binary: finding its files, and choosing where its names come from. */
#include "libop/base/terminal.h"
#include "pp/symbols/loaded.h"
#include "pp/symbols/placement.h"

void op_binary_free(struct op_binary *binary)
{
	if (!binary)
		return;
	op_source_free(binary->source);
	op_hunt_release(&binary->supplement);
	op_symtab_release(&binary->symtab);
	op_unwind_bounds_release(&binary->bounds);
	op_elf_file_free(binary->mini_debug_info);
	op_hunt_release(&binary->hunt);
	free(binary->warning);
	free(binary);
}

static const struct op_image *saved_symbols(const struct op_hunt *hunt)
{
	return hunt->image.symbols.count ? &hunt->image : &hunt->learnt;
}

/* What a report cannot do without, and so is worth a download or a long search. */
static unsigned essentials(const struct op_hunt *hunt)
{
	const struct op_image *image = &hunt->image;
	const bool program = image->kind == OP_IMAGE_FILE || image->kind == OP_IMAGE_VDSO;
	unsigned needs = program && !op_hunt_layout(hunt)->segments.count ? OP_NEED_CODE : 0;
	if (image->kind == OP_IMAGE_FILE ||
	    !(saved_symbols(hunt)->symbols.count || image->contents.size))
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
	struct op_error *err = op_elf_file_from_bytes(code->path, bytes, section->header.sh_size,
						      &binary->mini_debug_info);
	if (err)
		return op_hunt_note_error(&binary->hunt, "its MiniDebugInfo", err);
	struct op_elf_file *mini = binary->mini_debug_info;
	OP_LOCAL(op_buffer) reason = { 0 };
	if (!op_place_program(mini, op_hunt_layout(&binary->hunt), code, &reason))
		return op_hunt_note(&binary->hunt, "its MiniDebugInfo", OP_VERDICT_MISMATCH,
				    op_buffer_text(&reason));
	return op_symtab_add_table(&binary->symtab, mini, mini->symtab);
}

/* A full symbol table has the last word on the code that it covers. */
static struct op_error *add_saved_symbols(struct op_binary *binary, const struct op_elf_file *full)
{
	const struct op_image *saved = saved_symbols(&binary->hunt);
	OP_TRY(op_vec_reserve(&binary->symtab.claims, saved->symbols.count));
	OP_VEC_EACH(symbol, &saved->symbols) {
		struct op_symbol_claim claim = {
			.symbol = { .name = symbol->name,
				    .size = symbol->size,
				    .binding = OP_BINDING_GLOBAL },
			.function = true,
		};
		if (!symbol->size ||
		    !op_binary_vaddr(binary, symbol->offset, &claim.symbol.vaddr) ||
		    (full && op_elf_file_code_at(full, claim.symbol.vaddr)))
			continue;
		OP_TRY(op_vec_push(&binary->symtab.claims, claim));
		binary->saved_symbols_used++;
	}
	return NULL;
}

static struct op_error *read_symbols(struct op_binary *binary)
{
	const struct op_hunt *hunt = &binary->hunt;
	const struct op_elf_file *code = hunt->roles[OP_FILE_CODE];
	const struct op_elf_file *full = hunt->roles[OP_FILE_SYMBOLS];
	if (hunt->doubt && hunt->image.symbols.count)
		return add_saved_symbols(binary, NULL); /* they are certain, and the file is not */

	if (full)
		OP_TRY(op_symtab_add_table(&binary->symtab, full, full->symtab));
	else if (code)
		OP_TRY(add_mini_debug_info(binary, code));
	if (code && !full)
		OP_TRY(op_symtab_add_table(&binary->symtab, code, code->dynsym));
	if (code && hunt->image.kind == OP_IMAGE_FILE)
		OP_TRY(op_symtab_add_plt(&binary->symtab, code));
	return add_saved_symbols(binary, full);
}

/* A kernel is never stripped in part, and patches its jumps, so its code is no guide. */
static struct op_error *seal_symbols(struct op_binary *binary)
{
	OP_LOCAL(op_sizeless) sizeless = { .code = binary->hunt.roles[OP_FILE_CODE],
					   .target = op_binary_target(binary),
					   .bounds = &binary->bounds };
	return op_symtab_seal(&binary->symtab,
			      binary->hunt.image.kind == OP_IMAGE_KERNEL ? NULL : &sizeless);
}

struct op_error *op_finder_open(struct op_finder *finder, const struct op_image *image,
				struct op_binary **out)
{
	OP_SCOPED(op_binary) binary = calloc(1, sizeof *binary);
	if (!binary)
		return op_error_no_memory();
	struct op_hunt *hunt = &binary->hunt;
	hunt->finder = finder;
	hunt->image = *image;
	hunt->build_id_is_shared = op_finder_build_id_is_shared(finder, image);
	op_progress_step("Finding the symbols of %s",
			 image->paths.count ? op_text_base_name(image->paths.items[0])
					    : "a binary");
	/* DWARF is not read yet, but only a file that has it is sure to have all of its symbols. */
	OP_TRY(op_hunt_for(hunt, OP_NEED_CODE | OP_NEED_SYMBOLS | OP_NEED_DEBUG, false));
	OP_TRY(op_hunt_recheck_debug_files(hunt));
	const size_t checked = hunt->files.count;
	OP_TRY(op_hunt_for(hunt, essentials(hunt), true));
	if (hunt->files.count > checked)
		OP_TRY(op_hunt_recheck_debug_files(hunt));
	hunt->settled = true;

	OP_TRY(read_symbols(binary));
	OP_TRY(seal_symbols(binary));
	OP_TRY(op_binary_set_warning(binary));
	op_progress_step("Matching samples to code");
	*out = OP_MOVE(binary);
	return NULL;
}

/* libdw would open whatever lies at the path without checking it, so we find the file ourselves. */
static struct op_error *find_supplement(struct op_binary *binary, struct op_source *source)
{
	struct op_hunt *hunt = &binary->supplement;
	const char *path = op_source_supplement(source, &hunt->image.identity);
	if (!path)
		return NULL;
	hunt->finder = binary->hunt.finder;
	hunt->image.kind = OP_IMAGE_FILE;
	hunt->supplement = true;
	if (*path == '/')
		OP_TRY(op_hunt_try(hunt, OP_LEAD_LIKELY, "%s%s", hunt->finder->root, path));
	else
		OP_TRY(op_hunt_try(hunt, OP_LEAD_LIKELY, "%s/%s", op_source_directory(source),
				   path));
	OP_TRY(op_hunt_for(hunt, OP_NEED_DEBUG, true));

	OP_VEC_EACH(attempt, &hunt->attempts)
		OP_TRY(op_hunt_note(&binary->hunt, attempt->place, attempt->verdict,
				    attempt->verdict == OP_VERDICT_USED ? "shared debug information"
									: attempt->reason));
	if (!hunt->roles[OP_FILE_DEBUG])
		return op_error_new("it needs the dwz file %s", path);
	return NULL;
}

static struct op_error *open_source(struct op_binary *binary, const struct op_elf_file *file)
{
	OP_SCOPED(op_source) source = NULL;
	OP_TRY(op_source_open(file, &source));
	OP_TRY(find_supplement(binary, source));
	OP_TRY(op_source_index(source, binary->supplement.roles[OP_FILE_DEBUG]));
	binary->source = OP_MOVE(source);
	return NULL;
}

static struct op_error *seek_source(struct op_binary *binary)
{
	struct op_hunt *hunt = &binary->hunt;
	OP_TRY(op_hunt_for(hunt, OP_NEED_DEBUG, true));
	const struct op_elf_file *file = hunt->roles[OP_FILE_DEBUG];
	OP_SCOPED(op_error) err = file ? open_source(binary, file) : NULL;
	if (!err)
		return NULL;
	OP_AUTO_FREE char *place = op_text_format("the DWARF in %s", file->path);
	return place ? op_hunt_note(hunt, place, OP_VERDICT_UNREADABLE, err->cause)
		     : op_error_no_memory();
}

bool op_binary_has_source(struct op_binary *binary)
{
	if (!binary->source_sought)
		op_error_free(seek_source(binary));
	binary->source_sought = true;
	return binary->source;
}
