#include "pp/profile/functions.h"

#include "pp/profile/load.h"
#include "pp/profile/name_warnings.h"

struct op_naming {
	enum op_demangling demangling;
	struct op_binary **binaries; /* by image; NULL until needed */
	size_t image_count;
	OP_TABLE(struct op_function) functions;
	struct op_inline_chain chain;
	struct op_name_warnings warnings;
};

struct op_error *op_naming_new(const struct op_profile *profile, enum op_demangling demangling,
			       struct op_naming **out)
{
	OP_VEC_EACH(image, &profile->session.images)
		OP_TRY(op_finder_note_image(profile->finder, image));
	OP_AUTO_FREE struct op_naming *naming = calloc(1, sizeof *naming);
	if (!naming)
		return op_error_no_memory();
	naming->demangling = demangling;
	naming->image_count = profile->session.images.count;
	naming->binaries = calloc(naming->image_count + 1, sizeof(struct op_binary *));
	if (!naming->binaries)
		return op_error_no_memory();
	*out = OP_MOVE(naming);
	return NULL;
}

void op_naming_free(struct op_naming *naming)
{
	if (!naming)
		return;
	OP_VEC_EACH(function, &naming->functions)
		free(function->demangled);
	op_table_release(&naming->functions);
	op_inline_chain_release(&naming->chain);
	op_name_warnings_release(&naming->warnings);
	for (size_t i = 0; i < naming->image_count; i++)
		op_binary_free(naming->binaries[i]);
	free(naming->binaries);
	free(naming);
}

static struct op_error *open_binary(struct op_profile *profile, uint32_t image)
{
	struct op_naming *naming = profile->naming;
	struct op_binary **binary = &naming->binaries[image];
	if (*binary)
		return NULL;
	OP_TRY(op_finder_open(profile->finder, &profile->session.images.items[image], binary));
	const char *source = profile->verbose & OP_VERBOSE_BINARIES
				     ? op_binary_path(*binary, OP_FILE_SYMBOLS)
				     : NULL;
	if (source)
		OP_TRY(op_profile_warn(profile, "Symbols of %s are from %s",
				       profile->image_names[image].full, source));
	if (!op_binary_warning(*binary))
		return NULL;
	struct op_troubled_image *troubled = op_table_put(&naming->warnings.images, &image);
	if (!troubled)
		return op_error_no_memory();
	troubled->binary = *binary;
	return op_binary_is_in_doubt(*binary) ? op_name_warnings_update(&naming->warnings, profile)
					      : NULL;
}

enum want {
	WANT_NAME, /* which an address turned out not to have */
	WANT_FILE,
};

static struct op_error *note_want(struct op_profile *profile, uint32_t image, enum want want)
{
	struct op_name_warnings *warnings = &profile->naming->warnings;
	struct op_troubled_image *troubled = op_table_find(&warnings->images, &image);
	if (!troubled)
		return NULL;
	bool *noted = want == WANT_FILE ? &troubled->needs_file : &troubled->lacks_names;
	if (*noted)
		return NULL;
	*noted = true;
	return op_name_warnings_update(warnings, profile);
}

struct op_error *op_profile_binary(struct op_profile *profile, uint32_t image,
				   struct op_binary **out)
{
	OP_TRY(open_binary(profile, image));
	*out = profile->naming->binaries[image];
	return note_want(profile, image, WANT_FILE);
}

struct op_binary *op_profile_opened_binary(const struct op_profile *profile, uint32_t image)
{
	return profile->naming->binaries[image];
}

struct op_error *op_profile_warn_only_of(struct op_profile *profile,
					 const struct op_function_ids *shown)
{
	struct op_name_warnings *warnings = &profile->naming->warnings;
	OP_VEC_EACH(troubled, &warnings->images) {
		troubled->hidden = true;
		troubled->lacks_names = false;
	}
	OP_VEC_EACH(id, shown) {
		const struct op_function_key *key = &op_profile_function(profile, *id)->key;
		struct op_troubled_image *troubled = op_table_find(&warnings->images, &key->image);
		if (!troubled)
			continue;
		troubled->hidden = false;
		troubled->lacks_names |= key->kind == OP_FUNCTION_UNNAMED;
	}
	return op_name_warnings_update(warnings, profile);
}

static struct op_error *intern(struct op_naming *naming, const struct op_function *function,
			       uint32_t *id)
{
	struct op_function *row = op_table_put(&naming->functions, &function->key);
	if (!row)
		return op_error_no_memory();
	if (!row->name)
		*row = *function;
	*id = op_table_id(&naming->functions, row);
	return NULL;
}

struct op_error *op_profile_function_at(struct op_profile *profile, uint32_t image, uint64_t offset,
					uint32_t *function)
{
	struct op_function found = { .key = { .image = image, .kind = OP_FUNCTION_OTHER },
				     .name = "[other]" };
	if (offset == OP_OFFSET_OTHER)
		return intern(profile->naming, &found, function);

	OP_TRY(open_binary(profile, image));
	const struct op_binary *binary = profile->naming->binaries[image];
	uint64_t vaddr;
	if (op_binary_vaddr(binary, offset, &vaddr))
		found.symbol = op_binary_symbol_at(binary, vaddr);
	if (found.symbol) {
		size_t count;
		found.key.kind = OP_FUNCTION_SYMBOL;
		found.key.which = (uint64_t)(found.symbol - op_binary_symbols(binary, &count));
		found.name = found.symbol->name;
		found.vaddr = found.symbol->vaddr;
	} else {
		found.key.kind = OP_FUNCTION_UNNAMED;
		found.name = profile->image_names[image].full;
		if (!op_table_find(&profile->naming->functions, &found.key))
			OP_TRY(note_want(profile, image, WANT_NAME));
	}
	return intern(profile->naming, &found, function);
}

static struct op_error *intern_inlined(struct op_naming *naming, uint32_t image, uint64_t vaddr,
				       const struct op_source_frame *frame, uint32_t *id)
{
	/* The line tells apart static functions that share a name. */
	const char *name = frame->name ? frame->name : "[unnamed]";
	const struct op_function function = {
		.key = { op_checksum_of(name, strlen(name)) + frame->declaration_line, image,
			 OP_FUNCTION_INLINED },
		.name = name,
		.vaddr = vaddr,
		.declared = { .file = frame->position.file, .line = frame->declaration_line },
	};
	return intern(naming, &function, id);
}

struct op_error *op_profile_functions_at(struct op_profile *profile, uint32_t image,
					 uint64_t offset, bool inlined,
					 struct op_function_ids *chain)
{
	struct op_naming *naming = profile->naming;
	uint32_t id = 0;
	chain->count = 0;
	OP_TRY(op_profile_function_at(profile, image, offset, &id));
	OP_TRY(op_vec_push(chain, id));

	uint64_t vaddr;
	if (!inlined || offset == OP_OFFSET_OTHER ||
	    !op_binary_vaddr(naming->binaries[image], offset, &vaddr))
		return NULL;
	OP_TRY(note_want(profile, image, WANT_FILE));
	OP_TRY(op_binary_inline_chain(naming->binaries[image], vaddr, &naming->chain));
	for (size_t i = 1; i < naming->chain.frames.count; i++) {
		OP_TRY(intern_inlined(naming, image, vaddr, &naming->chain.frames.items[i], &id));
		OP_TRY(op_vec_push(chain, id));
	}
	return NULL;
}

size_t op_profile_function_count(const struct op_profile *profile)
{
	return profile->naming->functions.count;
}

const struct op_function *op_profile_function(const struct op_profile *profile, uint32_t function)
{
	return &profile->naming->functions.items[function];
}

const char *op_profile_function_name(struct op_profile *profile, uint32_t function)
{
	struct op_function *row = &profile->naming->functions.items[function];
	const bool inlined = row->key.kind == OP_FUNCTION_INLINED;
	if (!row->demangled && (row->symbol || inlined)) {
		OP_AUTO_FREE char *name = op_demangle(row->name, profile->naming->demangling);
		row->demangled =
			name && inlined ? op_text_format("%s (inlined)", name) : OP_MOVE(name);
	}
	return row->demangled ? row->demangled : row->name;
}

struct op_position op_profile_function_position(struct op_profile *profile, uint32_t function)
{
	struct op_function *row = &profile->naming->functions.items[function];
	struct op_position position;
	op_error_free(note_want(profile, row->key.image, WANT_FILE));
	if (row->symbol && !row->declared.file &&
	    op_binary_position(profile->naming->binaries[row->key.image], row->vaddr, &position))
		row->declared = position;
	return row->declared;
}
