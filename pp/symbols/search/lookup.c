#include "pp/symbols/search/lookup.h"

#include <errno.h>

#include "pp/symbols/elf/placement.h"
#include "pp/symbols/search/match.h"

void op_lookup_release(struct op_lookup *lookup)
{
	OP_VEC_EACH(file, &lookup->files)
		op_elf_file_free(*file);
	op_vec_release(&lookup->files);
	OP_VEC_EACH(attempt, &lookup->attempts) {
		free(attempt->location);
		free(attempt->reason);
	}
	op_vec_release(&lookup->attempts);
	op_image_release(&lookup->from_files);
	free(lookup->rejection);
	free(lookup->doubt);
	free(lookup->kallsyms);
}

unsigned op_lookup_lacks(const struct op_lookup *lookup, unsigned needs)
{
	for (unsigned role = 0; role < OP_COUNT_OF(lookup->roles); role++)
		if (lookup->roles[role])
			needs &= ~(1U << role);
	return needs;
}

const struct op_image *op_lookup_layout(const struct op_lookup *lookup)
{
	return lookup->image.segments.count ? &lookup->image : &lookup->from_files;
}

static struct op_attempt *earlier_attempt(const struct op_lookup *lookup, const char *location)
{
	OP_VEC_EACH(attempt, &lookup->attempts)
		if (!strcmp(attempt->location, location))
			return attempt;
	return NULL;
}

struct op_error *op_lookup_note(struct op_lookup *lookup, const char *location,
				enum op_attempt_result result, const char *reason)
{
	struct op_attempt *attempt = earlier_attempt(lookup, location);
	OP_AUTO_FREE char *copy = NULL;
	OP_TRY(op_text_set(&copy, reason));
	if (!attempt) {
		OP_TRY(op_vec_reserve(&lookup->attempts, 1));
		attempt =
			memset(&lookup->attempts.items[lookup->attempts.count], 0, sizeof *attempt);
		OP_TRY(op_text_set(&attempt->location, location));
		lookup->attempts.count++;
	}
	OP_SWAP(attempt->reason, copy);
	attempt->result = result;
	return NULL;
}

struct op_error *op_lookup_note_error(struct op_lookup *lookup, const char *location,
				      struct op_error *err)
{
	OP_SCOPED(op_error) owned = err;
	if (owned->errnum == ENOENT || owned->errnum == ENOTDIR)
		return op_lookup_note(lookup, location, OP_ATTEMPT_ABSENT, "not there");
	return op_lookup_note(lookup, location, OP_ATTEMPT_UNREADABLE, owned->cause);
}

/* Returns NULL, or why the file cannot be the image. `text` may hold that phrase. */
static const char *place(struct op_lookup *lookup, struct op_elf_file *file, struct op_buffer *text)
{
	const struct op_image *image = &lookup->image;
	if (lookup->supplement)
		return NULL;
	if (image->kind == OP_IMAGE_MODULE)
		return op_place_module(file, image);
	if (!op_lookup_fits_mapping(lookup, file))
		return "its code is laid out differently from what was mapped";
	if (image->kind != OP_IMAGE_KERNEL)
		return op_place_program(file, op_lookup_layout(lookup),
					lookup->roles[OP_FILE_CODE]);

	uint64_t base_vaddr = 0;
	if (!op_kernel_base(file, image, &base_vaddr)) {
		op_buffer_printf(text, "it lacks the symbol %s, from which samples are measured",
				 op_kernel_anchor(image).name);
		return op_buffer_text(text);
	}
	if (!lookup->frozen && !lookup->files.count)
		lookup->kernel_vaddr = base_vaddr;
	op_place_shifted(file, lookup->kernel_vaddr - base_vaddr);
	return NULL;
}

/* Gives the file each role that is vacant, and that of symbols if its table is larger. False if it
 * gets none. */
static bool assign_roles(struct op_lookup *lookup, struct op_elf_file *file)
{
	const struct op_elf_file *named = lookup->roles[OP_FILE_SYMBOLS];
	const bool suits[] = {
		[OP_FILE_CODE] = !file->traits.debug_only && !lookup->roles[OP_FILE_CODE],
		[OP_FILE_SYMBOLS] =
			file->symtab && !lookup->frozen &&
			(!named || file->symtab->header.sh_size > named->symtab->header.sh_size),
		[OP_FILE_DEBUG] =
			(file->has_dwarf || lookup->supplement) && !lookup->roles[OP_FILE_DEBUG],
	};
	bool any = false;
	for (size_t role = 0; role < OP_COUNT_OF(suits); role++) {
		if (suits[role])
			lookup->roles[role] = file;
		any |= suits[role];
	}
	return any;
}

static const char *contents_of(const struct op_elf_file *file)
{
	if (file->traits.debug_only)
		return file->has_dwarf ? "symbols and debug information" : "symbols";
	if (file->has_dwarf)
		return file->symtab ? "code, symbols and debug information" : "debug information";
	if (file->symtab)
		return "code and symbols";
	return op_elf_file_section(file, ".gnu_debugdata") ? "code and MiniDebugInfo"
							   : "code and exported symbols";
}

/* Takes the file from its owner if it is of use. */
static struct op_error *use_file(struct op_lookup *lookup, struct op_elf_file **owner)
{
	struct op_elf_file *file = *owner;
	OP_TRY(op_vec_reserve(&lookup->files, 1));
	OP_TRY(op_lookup_learn_layout(lookup, file));
	if (lookup->image.kind == OP_IMAGE_FILE && !file->traits.debug_only && !lookup->supplement)
		op_elf_file_hash(file); /* later files are compared with it */
	if (!assign_roles(lookup, file))
		return op_lookup_note(lookup, file->path, OP_ATTEMPT_SPARE, "it adds nothing");
	lookup->files.items[lookup->files.count++] = OP_MOVE(*owner);
	return op_lookup_note(lookup, file->path, OP_ATTEMPT_USED, contents_of(file));
}

static struct op_error *set_message(char **owner, const char *path, const char *verb,
				    const char *reason)
{
	free(*owner);
	*owner = op_text_format("%s %s (%s).", path, verb, reason);
	return *owner ? NULL : op_error_no_memory();
}

static struct op_error *reject(struct op_lookup *lookup, const struct op_elf_file *file,
			       enum op_path_origin origin, enum op_match match, const char *reason)
{
	if (match != OP_MATCH_DIFFERENT && match != OP_MATCH_OTHER_CODE)
		return op_lookup_note(lookup, file->path, OP_ATTEMPT_UNCHECKED, reason);
	lookup->replaced |= origin == OP_PATH_RECORDED;
	if (origin != OP_PATH_GUESSED &&
	    (!lookup->rejection || (file->symtab && !lookup->rejected_has_symbols))) {
		lookup->rejected_has_symbols = file->symtab;
		OP_TRY(set_message(&lookup->rejection, file->path,
				   "does not match what was profiled, and is not used", reason));
	}
	return op_lookup_note(lookup, file->path, OP_ATTEMPT_MISMATCH, reason);
}

/* For a file that has the build-id and has been placed. */
static enum op_match match_debug_file(const struct op_lookup *lookup,
				      const struct op_elf_file *file, struct op_buffer *reason)
{
	if (lookup->image.kind != OP_IMAGE_FILE || lookup->supplement || !file->traits.debug_only ||
	    !file->image.identity.build_id_size)
		return OP_MATCH_SAME;
	struct op_elf_file *code = lookup->roles[OP_FILE_CODE];
	if (!lookup->build_id_is_shared && !(code && op_debug_file_is_suspect(code, file)))
		return OP_MATCH_SAME;
	if (code && code->debuglink)
		return op_match_debuglink(code, file, reason);
	op_buffer_printf(reason, "%s",
			 lookup->build_id_is_shared
				 ? "two builds have its build-id, and no debuglink says whose it is"
				 : "it has the build-id, but its functions are not the binary's");
	return lookup->build_id_is_shared ? OP_MATCH_NO_LINK : OP_MATCH_DIFFERENT;
}

struct op_error *op_lookup_recheck_debug_files(struct op_lookup *lookup)
{
	for (size_t i = lookup->files.count; i--;) {
		struct op_elf_file *file = lookup->files.items[i];
		OP_LOCAL(op_buffer) reason = { 0 };
		const enum op_match match = match_debug_file(lookup, file, &reason);
		if (match == OP_MATCH_SAME)
			continue;
		OP_TRY(reject(lookup, file, OP_PATH_LIKELY, match, op_buffer_text(&reason)));
		for (size_t role = 0; role < OP_COUNT_OF(lookup->roles); role++)
			if (lookup->roles[role] == file)
				lookup->roles[role] = NULL;
		op_elf_file_free(file);
		op_vec_splice(&lookup->files, i, 1, 0);
	}
	return NULL;
}

static struct op_error *check_file(struct op_lookup *lookup, enum op_path_origin origin,
				   struct op_elf_file **owner)
{
	struct op_elf_file *file = *owner;
	OP_LOCAL(op_buffer) reason = { 0 };
	const enum op_match match =
		op_match_file(&lookup->image, lookup->roles[OP_FILE_CODE], file, &reason);
	const bool on_trust =
		(match == OP_MATCH_NO_IDENTITY && origin == OP_PATH_NAMED) ||
		(match == OP_MATCH_ANY_BOLT && origin >= OP_PATH_RECORDED && !lookup->files.count);
	/* BOLT's outputs are recognised as such, so finding one does not make the build-id
	 * ambiguous. */
	lookup->build_id_is_shared |= match == OP_MATCH_OTHER_CODE && !file->traits.bolted;
	if (match != OP_MATCH_SAME && !on_trust)
		return reject(lookup, file, origin, match, op_buffer_text(&reason));

	OP_LOCAL(op_buffer) text = { 0 };
	const char *misfit = place(lookup, file, &text);
	if (misfit)
		return reject(lookup, file, origin, OP_MATCH_DIFFERENT, misfit);
	const enum op_match as_debug_file = match_debug_file(lookup, file, &text);
	if (as_debug_file != OP_MATCH_SAME)
		return reject(lookup, file, origin, as_debug_file, op_buffer_text(&text));
	if (on_trust)
		OP_TRY(set_message(&lookup->doubt, file->path,
				   "is used, but may not be what was profiled",
				   op_buffer_text(&reason)));
	return use_file(lookup, owner);
}

static struct op_error *try_one(struct op_lookup *lookup, enum op_path_origin origin,
				const char *path)
{
	/* A file that could not be checked is tried again, since a debuglink found since may
	 * confirm it. */
	const struct op_attempt *earlier = earlier_attempt(lookup, path);
	if (earlier && earlier->result != OP_ATTEMPT_UNCHECKED)
		return NULL;

	OP_SCOPED(op_elf_file) file = NULL;
	struct op_error *err = op_elf_file_open(path, NULL, 0, &file);
	if (err)
		return op_lookup_note_error(lookup, path, err);
	OP_VEC_EACH(used, &lookup->files)
		if (op_elf_file_is(*used, &file->status))
			return NULL;
	return check_file(lookup, origin, &file);
}

static int directory_length(const char *path)
{
	return (int)(op_text_base_name(path) - path);
}

/* The places where GDB looks. */
static struct op_error *follow_debuglink(struct op_lookup *lookup, const struct op_elf_file *file)
{
	OP_AUTO_FREE char *real = realpath(file->path, NULL);
	const char *path = real ? real : file->path;
	const char *recorded = lookup->image.paths.count ? lookup->image.paths.items[0] : "/";
	const char *link = file->debuglink;
	OP_LOCAL(op_strings) locations = { 0 };
	OP_TRY(op_strings_addf(&locations, "%.*s%s", directory_length(path), path, link));
	OP_TRY(op_strings_addf(&locations, "%.*s.debug/%s", directory_length(path), path, link));
	if (*recorded == '/')
		OP_TRY(op_strings_addf(&locations, "%s/usr/lib/debug%.*s%s", lookup->finder->root,
				       directory_length(recorded), recorded, link));
	OP_VEC_EACH(location, &locations)
		if (op_lookup_lacks(lookup, OP_NEED_DEBUG))
			OP_TRY(try_one(lookup, OP_PATH_LIKELY, *location));
	return NULL;
}

struct op_error *op_lookup_try(struct op_lookup *lookup, enum op_path_origin origin,
			       const char *path_format, ...)
{
	OP_AUTO_FREE char *path = OP_FORMAT_ARGUMENTS(path_format);
	const size_t before = lookup->files.count;
	OP_TRY(path ? try_one(lookup, origin, path) : op_error_no_memory());
	if (lookup->files.count > before && lookup->files.items[before]->debuglink)
		return follow_debuglink(lookup, lookup->files.items[before]);
	return NULL;
}

struct op_error *op_lookup_take_contents(struct op_lookup *lookup)
{
	static const char name[] = "the copy in the session";
	const struct op_buffer *contents = &lookup->image.contents;
	if (!contents->size)
		return NULL;
	OP_SCOPED(op_elf_file) file = NULL;
	struct op_error *err = op_elf_file_open(name, contents->bytes, contents->size, &file);
	if (err)
		return op_lookup_note_error(lookup, name, err);
	op_place_shifted(file, 0);
	return use_file(lookup, &file);
}
