#include "pp/profile/functions.h"

#include "pp/profile/load.h"

struct op_naming {
	enum op_demangling demangling;
	struct op_binary **binaries; /* by image; NULL until needed */
	size_t image_count;
	OP_TABLE(struct op_function) functions;
	struct op_inline_chain chain;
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
	for (size_t i = 0; i < naming->image_count; i++)
		op_binary_free(naming->binaries[i]);
	free(naming->binaries);
	free(naming);
}

struct op_error *op_profile_binary(struct op_profile *profile, uint32_t image,
				   struct op_binary **out)
{
	struct op_binary **binary = &profile->naming->binaries[image];
	if (!*binary) {
		OP_TRY(op_finder_open(profile->finder, &profile->session.images.items[image],
				      binary));
		const char *warning = op_binary_warning(*binary);
		if (warning)
			OP_TRY(op_profile_warn(profile, "warning: %s", warning));
		const char *source = profile->verbose & OP_VERBOSE_BINARIES
					     ? op_binary_path(*binary, OP_FILE_SYMBOLS)
					     : NULL;
		if (source)
			OP_TRY(op_profile_warn(profile, "Symbols of %s are from %s",
					       profile->image_names[image].full, source));
	}
	*out = *binary;
	return NULL;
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

	struct op_binary *binary = NULL;
	OP_TRY(op_profile_binary(profile, image, &binary));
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
	if (row->symbol && !row->declared.file &&
	    op_binary_position(profile->naming->binaries[row->key.image], row->vaddr, &position))
		row->declared = position;
	return row->declared;
}
