#include "pp/symbols/hunt.h"

#include <errno.h>

#include "pp/symbols/debug_file.h"
#include "pp/symbols/layout.h"
#include "pp/symbols/match.h"
#include "pp/symbols/placement.h"

void op_hunt_release(struct op_hunt *hunt)
{
	OP_VEC_EACH(file, &hunt->files)
		op_elf_file_free(*file);
	op_vec_release(&hunt->files);
	OP_VEC_EACH(attempt, &hunt->attempts) {
		free(attempt->place);
		free(attempt->reason);
	}
	op_vec_release(&hunt->attempts);
	op_image_release(&hunt->learnt);
	free(hunt->refusal);
	free(hunt->doubt);
}

unsigned op_hunt_lacks(const struct op_hunt *hunt, unsigned needs)
{
	for (unsigned role = 0; role < OP_COUNT_OF(hunt->roles); role++)
		if (hunt->roles[role])
			needs &= ~(1U << role);
	return needs;
}

const struct op_image *op_hunt_layout(const struct op_hunt *hunt)
{
	return hunt->image.segments.count ? &hunt->image : &hunt->learnt;
}

static struct op_attempt *earlier_attempt(const struct op_hunt *hunt, const char *place)
{
	OP_VEC_EACH(attempt, &hunt->attempts)
		if (!strcmp(attempt->place, place))
			return attempt;
	return NULL;
}

struct op_error *op_hunt_note(struct op_hunt *hunt, const char *place, enum op_verdict verdict,
			      const char *reason)
{
	struct op_attempt *attempt = earlier_attempt(hunt, place);
	OP_AUTO_FREE char *place_copy = strdup(place);
	OP_AUTO_FREE char *reason_copy = strdup(reason);
	if (!place_copy || !reason_copy)
		return op_error_no_memory();
	if (!attempt) {
		OP_TRY(op_vec_reserve(&hunt->attempts, 1));
		attempt = &hunt->attempts.items[hunt->attempts.count++];
		*attempt = (struct op_attempt){ .place = OP_MOVE(place_copy) };
	}
	free(attempt->reason);
	attempt->reason = OP_MOVE(reason_copy);
	attempt->verdict = verdict;
	return NULL;
}

struct op_error *op_hunt_note_error(struct op_hunt *hunt, const char *place, struct op_error *err)
{
	OP_SCOPED(op_error) owned = err;
	if (owned->errnum == ENOENT || owned->errnum == ENOTDIR)
		return op_hunt_note(hunt, place, OP_VERDICT_ABSENT, "not there");
	return op_hunt_note(hunt, place, OP_VERDICT_UNREADABLE, owned->cause);
}

static bool place(struct op_hunt *hunt, struct op_elf_file *file, struct op_buffer *reason)
{
	if (hunt->supplement)
		return true;
	if (hunt->image.kind == OP_IMAGE_MODULE)
		return op_place_module(file, &hunt->image, reason);
	if (hunt->image.kind != OP_IMAGE_KERNEL)
		return op_hunt_fits_mapping(hunt, file, reason) &&
		       op_place_program(file, op_hunt_layout(hunt), hunt->roles[OP_FILE_CODE],
					reason);

	uint64_t base_vaddr = 0;
	if (!op_place_kernel(file, &hunt->image, &base_vaddr, reason))
		return false;
	if (!hunt->settled && !hunt->files.count)
		hunt->kernel_vaddr = base_vaddr;
	op_place_shifted(file, hunt->kernel_vaddr - base_vaddr);
	return true;
}

/* Gives the file each part that it plays better than those before it. */
static bool cast(struct op_hunt *hunt, struct op_elf_file *file)
{
	const struct op_elf_file *named = hunt->roles[OP_FILE_SYMBOLS];
	const bool suits[] = {
		[OP_FILE_CODE] = !file->traits.debug_only && !hunt->roles[OP_FILE_CODE],
		[OP_FILE_SYMBOLS] =
			file->symtab && !hunt->settled &&
			(!named || file->symtab->header.sh_size > named->symtab->header.sh_size),
		[OP_FILE_DEBUG] =
			(file->has_dwarf || hunt->supplement) && !hunt->roles[OP_FILE_DEBUG],
	};
	bool any = false;
	for (size_t role = 0; role < OP_COUNT_OF(suits); role++) {
		if (suits[role])
			hunt->roles[role] = file;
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
static struct op_error *adopt(struct op_hunt *hunt, struct op_elf_file **owner)
{
	struct op_elf_file *file = *owner;
	OP_TRY(op_vec_reserve(&hunt->files, 1));
	OP_TRY(op_hunt_learn_layout(hunt, file));
	if (hunt->image.kind == OP_IMAGE_FILE && !file->traits.debug_only && !hunt->supplement)
		op_elf_file_hash(file); /* later files are compared with it */
	if (!cast(hunt, file))
		return op_hunt_note(hunt, file->path, OP_VERDICT_SPARE, "it adds nothing");
	hunt->files.items[hunt->files.count++] = OP_MOVE(*owner);
	return op_hunt_note(hunt, file->path, OP_VERDICT_USED, contents_of(file));
}

static struct op_error *remember(char **owner, const char *path, const char *verb,
				 const char *reason)
{
	free(*owner);
	*owner = op_text_format("%s %s (%s).", path, verb, reason);
	return *owner ? NULL : op_error_no_memory();
}

static struct op_error *refuse(struct op_hunt *hunt, const struct op_elf_file *file,
			       enum op_lead lead, enum op_verdict verdict, const char *reason)
{
	hunt->replaced |= lead == OP_LEAD_RECORDED && verdict == OP_VERDICT_MISMATCH;
	if (lead != OP_LEAD_GUESS && verdict == OP_VERDICT_MISMATCH &&
	    (!hunt->refusal || (file->symtab && !hunt->refusal_has_symbols))) {
		hunt->refusal_has_symbols = file->symtab;
		OP_TRY(remember(&hunt->refusal, file->path,
				"does not match what was profiled, and is not used", reason));
	}
	return op_hunt_note(hunt, file->path, verdict, reason);
}

static enum op_verdict verdict_of(enum op_match match)
{
	return match == OP_MATCH_DIFFERENT || match == OP_MATCH_OTHER_CODE ? OP_VERDICT_MISMATCH
									   : OP_VERDICT_UNCHECKED;
}

/* For a file that has the build-id and has been placed. */
static enum op_match match_debug_file(const struct op_hunt *hunt, const struct op_elf_file *file,
				      struct op_buffer *reason)
{
	if (hunt->image.kind != OP_IMAGE_FILE || hunt->supplement || !file->traits.debug_only ||
	    !file->image.identity.build_id_size)
		return OP_MATCH_SAME;
	const struct op_elf_file *code = hunt->roles[OP_FILE_CODE];
	if (!hunt->build_id_is_shared && !(code && op_debug_file_is_suspect(code, file)))
		return OP_MATCH_SAME;
	if (code && code->debuglink)
		return op_match_debuglink(code, file, reason);
	op_buffer_printf(reason, "%s",
			 hunt->build_id_is_shared
				 ? "two builds have its build-id, and no debuglink says whose it is"
				 : "it has the build-id, but its functions are not the binary's");
	return hunt->build_id_is_shared ? OP_MATCH_NO_LINK : OP_MATCH_DIFFERENT;
}

struct op_error *op_hunt_recheck_debug_files(struct op_hunt *hunt)
{
	for (size_t i = hunt->files.count; i--;) {
		struct op_elf_file *file = hunt->files.items[i];
		OP_LOCAL(op_buffer) reason = { 0 };
		const enum op_match match = match_debug_file(hunt, file, &reason);
		if (match == OP_MATCH_SAME)
			continue;
		OP_TRY(refuse(hunt, file, OP_LEAD_LIKELY, verdict_of(match),
			      op_buffer_text(&reason)));
		for (size_t role = 0; role < OP_COUNT_OF(hunt->roles); role++)
			if (hunt->roles[role] == file)
				hunt->roles[role] = NULL;
		op_elf_file_free(file);
		op_vec_splice(&hunt->files, i, 1, 0);
	}
	return NULL;
}

static struct op_error *judge(struct op_hunt *hunt, enum op_lead lead, struct op_elf_file **owner)
{
	struct op_elf_file *file = *owner;
	OP_LOCAL(op_buffer) reason = { 0 };
	const enum op_match match =
		op_match_file(&hunt->image, hunt->roles[OP_FILE_CODE], file, &reason);
	const bool on_trust =
		(match == OP_MATCH_NO_IDENTITY && lead == OP_LEAD_NAMED) ||
		(match == OP_MATCH_ANY_BOLT && lead >= OP_LEAD_RECORDED && !hunt->files.count);
	/* BOLT's outputs are known by their marks, so they cast no doubt on its input. */
	hunt->build_id_is_shared |= match == OP_MATCH_OTHER_CODE && !file->traits.bolted;
	if (match != OP_MATCH_SAME && !on_trust)
		return refuse(hunt, file, lead, verdict_of(match), op_buffer_text(&reason));

	OP_LOCAL(op_buffer) obstacle = { 0 };
	if (!place(hunt, file, &obstacle))
		return refuse(hunt, file, lead, OP_VERDICT_MISMATCH, op_buffer_text(&obstacle));
	const enum op_match as_debug_file = match_debug_file(hunt, file, &obstacle);
	if (as_debug_file != OP_MATCH_SAME)
		return refuse(hunt, file, lead, verdict_of(as_debug_file),
			      op_buffer_text(&obstacle));
	if (on_trust)
		OP_TRY(remember(&hunt->doubt, file->path,
				"is used, but may not be what was profiled",
				op_buffer_text(&reason)));
	return adopt(hunt, owner);
}

static bool is_in_use(const struct op_hunt *hunt, const struct op_elf_file *file)
{
	OP_VEC_EACH(used, &hunt->files)
		if ((*used)->status.st_dev == file->status.st_dev &&
		    (*used)->status.st_ino == file->status.st_ino)
			return true;
	return false;
}

static struct op_error *try_one(struct op_hunt *hunt, enum op_lead lead, char *owned_path)
{
	OP_AUTO_FREE char *path = owned_path;
	if (!path)
		return op_error_no_memory();
	/* A debuglink that has turned up since may vouch for a file that could not be checked. */
	const struct op_attempt *earlier = earlier_attempt(hunt, path);
	if (earlier && earlier->verdict != OP_VERDICT_UNCHECKED)
		return NULL;

	OP_SCOPED(op_elf_file) file = NULL;
	struct op_error *err = op_elf_file_open(path, &file);
	if (err)
		return op_hunt_note_error(hunt, path, err);
	return is_in_use(hunt, file) ? NULL : judge(hunt, lead, &file);
}

static int directory_length(const char *path)
{
	return (int)(op_text_base_name(path) - path);
}

/* The places where GDB looks. */
static struct op_error *follow_debuglink(struct op_hunt *hunt, const struct op_elf_file *file)
{
	OP_AUTO_FREE char *real = realpath(file->path, NULL);
	const char *path = real ? real : file->path;
	const char *recorded = hunt->image.paths.count ? hunt->image.paths.items[0] : "/";
	OP_LOCAL(op_strings) places = { 0 };
	OP_TRY(op_strings_addf(&places, "%.*s", directory_length(path), path));
	OP_TRY(op_strings_addf(&places, "%.*s.debug/", directory_length(path), path));
	if (*recorded == '/')
		OP_TRY(op_strings_addf(&places, "%s/usr/lib/debug%.*s", hunt->finder->root,
				       directory_length(recorded), recorded));
	OP_VEC_EACH(directory, &places)
		if (op_hunt_lacks(hunt, OP_NEED_DEBUG))
			OP_TRY(try_one(hunt, OP_LEAD_LIKELY,
				       op_text_format("%s%s", *directory, file->debuglink)));

	return NULL;
}

struct op_error *op_hunt_try(struct op_hunt *hunt, enum op_lead lead, const char *path_format, ...)
{
	va_list arguments;
	va_start(arguments, path_format);
	char *path = op_text_vformat(path_format, arguments);
	va_end(arguments);

	const size_t before = hunt->files.count;
	OP_TRY(try_one(hunt, lead, path));
	if (hunt->files.count > before && hunt->files.items[before]->debuglink)
		return follow_debuglink(hunt, hunt->files.items[before]);
	return NULL;
}

struct op_error *op_hunt_take_contents(struct op_hunt *hunt)
{
	static const char name[] = "the copy in the session";
	const struct op_buffer *contents = &hunt->image.contents;
	if (!contents->size)
		return NULL;
	OP_SCOPED(op_elf_file) file = NULL;
	struct op_error *err = op_elf_file_from_bytes(name, contents->bytes, contents->size, &file);
	if (err)
		return op_hunt_note_error(hunt, name, err);
	op_place_shifted(file, 0);
	return adopt(hunt, &file);
}
