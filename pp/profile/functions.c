#include "pp/profile/functions.h"

#include "pp/profile/internal.h"
#include "pp/profile/name_warnings.h"

struct op_symbolizer {
	enum op_demangling demangling;
	struct op_binary **binaries; /* by image; NULL until needed */
	size_t image_count;
	OP_TABLE(struct op_function) functions;
	struct op_inline_chain chain;
	struct op_name_warnings warnings;
};

struct op_error *op_symbolizer_new(const struct op_profile *profile, enum op_demangling demangling,
				   struct op_symbolizer **out)
{
	OP_VEC_EACH(image, &profile->images)
		OP_TRY(op_finder_note_image(profile->internal->finder, image->recorded));
	OP_AUTO_FREE struct op_symbolizer *symbolizer = calloc(1, sizeof *symbolizer);
	if (!symbolizer)
		return op_error_no_memory();
	symbolizer->demangling = demangling;
	symbolizer->image_count = profile->images.count;
	symbolizer->binaries = calloc(symbolizer->image_count + 1, sizeof(struct op_binary *));
	if (!symbolizer->binaries)
		return op_error_no_memory();
	*out = OP_MOVE(symbolizer);
	return NULL;
}

void op_symbolizer_free(struct op_symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	OP_VEC_EACH(function, &symbolizer->functions)
		free(function->demangled);
	op_table_release(&symbolizer->functions);
	op_inline_chain_release(&symbolizer->chain);
	op_name_warnings_release(&symbolizer->warnings);
	for (size_t i = 0; i < symbolizer->image_count; i++)
		op_binary_free(symbolizer->binaries[i]);
	free(symbolizer->binaries);
	free(symbolizer);
}

static struct op_error *open_binary(struct op_profile *profile, uint32_t image)
{
	struct op_symbolizer *symbolizer = profile->internal->symbolizer;
	struct op_binary **binary = &symbolizer->binaries[image];
	if (*binary)
		return NULL;
	OP_TRY(op_binary_open(profile->internal->finder, op_profile_image(profile, image), binary));
	const char *source = profile->internal->verbose & OP_VERBOSE_BINARIES
				     ? op_binary_path(*binary, OP_FILE_SYMBOLS)
				     : NULL;
	if (source)
		OP_TRY(op_profile_warn(profile, "Symbols of %s are from %s",
				       op_profile_image_name(profile, image, true), source));
	if (!op_binary_warning(*binary))
		return NULL;
	struct op_problem_image *problem = op_table_put(&symbolizer->warnings.images, &image);
	if (!problem)
		return op_error_no_memory();
	problem->binary = *binary;
	return op_binary_is_in_doubt(*binary)
		       ? op_name_warnings_update(&symbolizer->warnings, profile)
		       : NULL;
}

/* What the output needed of a binary. If the binary has a problem, that makes it worth a warning.
 */
enum need {
	NEED_NAME, /* for an address that turned out to have none */
	NEED_FILE, /* for lines or code */
};

static struct op_error *note_need(struct op_profile *profile, uint32_t image, enum need need)
{
	struct op_name_warnings *warnings = &profile->internal->symbolizer->warnings;
	struct op_problem_image *problem = op_table_find(&warnings->images, &image);
	if (!problem)
		return NULL;
	bool *noted = need == NEED_FILE ? &problem->needs_file : &problem->lacks_names;
	if (*noted)
		return NULL;
	*noted = true;
	return op_name_warnings_update(warnings, profile);
}

struct op_error *op_profile_binary(struct op_profile *profile, uint32_t image,
				   struct op_binary **out)
{
	OP_TRY(open_binary(profile, image));
	*out = profile->internal->symbolizer->binaries[image];
	return note_need(profile, image, NEED_FILE);
}

struct op_binary *op_profile_opened_binary(const struct op_profile *profile, uint32_t image)
{
	return profile->internal->symbolizer->binaries[image];
}

struct op_error *op_profile_warn_only_of(struct op_profile *profile,
					 const struct op_function_ids *shown)
{
	struct op_name_warnings *warnings = &profile->internal->symbolizer->warnings;
	OP_VEC_EACH(problem, &warnings->images) {
		problem->hidden = true;
		problem->lacks_names = false;
	}
	OP_VEC_EACH(id, shown) {
		const struct op_function_key *key = &op_profile_function(profile, *id)->key;
		struct op_problem_image *problem = op_table_find(&warnings->images, &key->image);
		if (!problem)
			continue;
		problem->hidden = false;
		problem->lacks_names |= key->kind == OP_FUNCTION_UNNAMED;
	}
	return op_name_warnings_update(warnings, profile);
}

static struct op_error *intern(struct op_symbolizer *symbolizer, const struct op_function *function,
			       uint32_t *id)
{
	struct op_function *row = op_table_put(&symbolizer->functions, &function->key);
	if (!row)
		return op_error_no_memory();
	if (!row->name)
		*row = *function;
	*id = op_table_id(&symbolizer->functions, row);
	return NULL;
}

struct op_error *op_profile_function_at(struct op_profile *profile, uint32_t image, uint64_t offset,
					uint32_t *function)
{
	struct op_function found = { .key = { .image = image, .kind = OP_FUNCTION_OTHER },
				     .name = "[other]" };
	if (offset == OP_OFFSET_OTHER)
		return intern(profile->internal->symbolizer, &found, function);

	OP_TRY(open_binary(profile, image));
	const struct op_binary *binary = profile->internal->symbolizer->binaries[image];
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
		found.name = op_profile_image_name(profile, image, true);
		if (!op_table_find(&profile->internal->symbolizer->functions, &found.key))
			OP_TRY(note_need(profile, image, NEED_NAME));
	}
	return intern(profile->internal->symbolizer, &found, function);
}

static struct op_error *intern_inlined(struct op_symbolizer *symbolizer, uint32_t image,
				       uint64_t vaddr, const struct op_source_frame *frame,
				       uint32_t *id)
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
	return intern(symbolizer, &function, id);
}

struct op_error *op_profile_functions_at(struct op_profile *profile, uint32_t image,
					 uint64_t offset, bool inlined,
					 struct op_function_ids *chain)
{
	struct op_symbolizer *symbolizer = profile->internal->symbolizer;
	uint32_t id = 0;
	chain->count = 0;
	OP_TRY(op_profile_function_at(profile, image, offset, &id));
	OP_TRY(op_vec_push(chain, id));

	uint64_t vaddr;
	if (!inlined || offset == OP_OFFSET_OTHER ||
	    !op_binary_vaddr(symbolizer->binaries[image], offset, &vaddr))
		return NULL;
	OP_TRY(note_need(profile, image, NEED_FILE));
	OP_TRY(op_binary_inline_chain(symbolizer->binaries[image], vaddr, &symbolizer->chain));
	for (size_t i = 1; i < symbolizer->chain.frames.count; i++) {
		OP_TRY(intern_inlined(symbolizer, image, vaddr, &symbolizer->chain.frames.items[i],
				      &id));
		OP_TRY(op_vec_push(chain, id));
	}
	return NULL;
}

size_t op_profile_function_count(const struct op_profile *profile)
{
	return profile->internal->symbolizer->functions.count;
}

const struct op_function *op_profile_function(const struct op_profile *profile, uint32_t function)
{
	return &profile->internal->symbolizer->functions.items[function];
}

const char *op_profile_function_name(struct op_profile *profile, uint32_t function)
{
	struct op_function *row = &profile->internal->symbolizer->functions.items[function];
	const bool inlined = row->key.kind == OP_FUNCTION_INLINED;
	if (!row->demangled && (row->symbol || inlined)) {
		OP_AUTO_FREE char *name =
			op_demangle(row->name, profile->internal->symbolizer->demangling);
		row->demangled =
			name && inlined ? op_text_format("%s (inlined)", name) : OP_MOVE(name);
	}
	return row->demangled ? row->demangled : row->name;
}

struct op_source_position op_profile_function_position(struct op_profile *profile,
						       uint32_t function)
{
	struct op_function *row = &profile->internal->symbolizer->functions.items[function];
	struct op_source_position position;
	op_error_free(note_need(profile, row->key.image, NEED_FILE));
	if (row->symbol && !row->declared.file &&
	    op_binary_position(profile->internal->symbolizer->binaries[row->key.image], row->vaddr,
			       &position))
		row->declared = position;
	return row->declared;
}
