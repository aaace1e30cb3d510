#include "pp/profile/functions.h"

#include "pp/profile/internal.h"

static struct op_error *open_binary(struct op_profile *profile, uint32_t image)
{
	struct op_profile_internal *internal = profile->internal;
	struct op_binary **binary = &profile->images.items[image].binary;
	if (*binary)
		return NULL;
	OP_TRY(op_binary_open(internal->finder, op_profile_image(profile, image), binary));
	const char *source = internal->verbose & OP_VERBOSE_BINARIES
				     ? op_binary_path(*binary, OP_FILE_SYMBOLS)
				     : NULL;
	if (source)
		OP_TRY(op_profile_warn(profile, "Symbols of %s are from %s",
				       op_profile_image_name(profile, image, true), source));
	return op_profile_note_use(profile, image, OP_USE_OPENED);
}

struct op_error *op_profile_binary(struct op_profile *profile, uint32_t image,
				   struct op_binary **out)
{
	OP_TRY(open_binary(profile, image));
	*out = profile->images.items[image].binary;
	return op_profile_note_use(profile, image, OP_USE_FILE);
}

struct op_binary *op_profile_opened_binary(const struct op_profile *profile, uint32_t image)
{
	return profile->images.items[image].binary;
}

static struct op_error *intern(struct op_profile_internal *internal,
			       const struct op_function *function, uint32_t *id)
{
	struct op_function *row = op_table_put(&internal->functions, &function->key);
	if (!row)
		return op_error_no_memory();
	if (!row->name)
		*row = *function;
	*id = op_table_id(&internal->functions, row);
	return NULL;
}

struct op_error *op_profile_function_at(struct op_profile *profile, uint32_t image, uint64_t offset,
					uint32_t *function)
{
	struct op_function found = { .key = { .image = image, .kind = OP_FUNCTION_OTHER },
				     .name = "[other]" };
	if (offset == OP_OFFSET_OTHER)
		return intern(profile->internal, &found, function);

	OP_TRY(open_binary(profile, image));
	const struct op_binary *binary = profile->images.items[image].binary;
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
		if (!op_table_find(&profile->internal->functions, &found.key))
			OP_TRY(op_profile_note_use(profile, image, OP_USE_NAME));
	}
	return intern(profile->internal, &found, function);
}

struct op_error *op_profile_functions_at(struct op_profile *profile, uint32_t image,
					 uint64_t offset, bool inlined, struct op_ids *chain)
{
	struct op_profile_internal *internal = profile->internal;
	uint32_t id = 0;
	chain->count = 0;
	OP_TRY(op_profile_function_at(profile, image, offset, &id));
	OP_TRY(op_vec_push(chain, id));

	struct op_binary *binary = profile->images.items[image].binary;
	uint64_t vaddr;
	if (!inlined || offset == OP_OFFSET_OTHER || !op_binary_vaddr(binary, offset, &vaddr))
		return NULL;
	OP_TRY(op_profile_note_use(profile, image, OP_USE_FILE));
	OP_TRY(op_binary_inline_chain(binary, vaddr, &internal->chain));
	for (size_t i = 1; i < internal->chain.frames.count; i++) {
		const struct op_source_frame *frame = &internal->chain.frames.items[i];
		const char *name = frame->name ? frame->name : "[unnamed]";
		/* The line tells apart static functions that share a name. */
		const uint64_t which = op_checksum_of(name, strlen(name)) + frame->declaration_line;
		const struct op_function function = {
			.key = { which, image, OP_FUNCTION_INLINED },
			.name = name,
			.vaddr = vaddr,
			.declared = { .file = frame->position.file,
				      .line = frame->declaration_line },
		};
		OP_TRY(intern(internal, &function, &id));
		OP_TRY(op_vec_push(chain, id));
	}
	return NULL;
}

size_t op_profile_function_count(const struct op_profile *profile)
{
	return profile->internal->functions.count;
}

const struct op_function *op_profile_function(const struct op_profile *profile, uint32_t function)
{
	return &profile->internal->functions.items[function];
}

const char *op_profile_function_name(struct op_profile *profile, uint32_t function)
{
	struct op_function *row = &profile->internal->functions.items[function];
	const bool inlined = row->key.kind == OP_FUNCTION_INLINED;
	if (!row->demangled && (row->symbol || inlined)) {
		OP_AUTO_FREE char *name = op_demangle(row->name, profile->internal->demangling);
		row->demangled =
			name && inlined ? op_text_format("%s (inlined)", name) : OP_MOVE(name);
	}
	return row->demangled ? row->demangled : row->name;
}

struct op_source_position op_profile_function_position(struct op_profile *profile,
						       uint32_t function)
{
	struct op_function *row = &profile->internal->functions.items[function];
	struct op_source_position position;
	op_error_free(op_profile_note_use(profile, row->key.image, OP_USE_FILE));
	if (row->symbol && !row->declared.file &&
	    op_binary_position(profile->images.items[row->key.image].binary, row->vaddr, &position))
		row->declared = position;
	return row->declared;
}
