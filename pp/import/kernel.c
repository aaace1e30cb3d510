#include "pp/import/kernel.h"

#include "libop/base/file.h"
#include "libop/kernel/modules.h"
#include "pp/import/local.h"

#define KERNEL_NAME "[kernel.kallsyms]"

enum {
	MOST_PARTS = 16384
};

void op_imported_kernel_release(struct op_imported_kernel *kernel)
{
	OP_VEC_EACH(part, &kernel->parts)
		free(part->path);
	op_vec_release(&kernel->parts);
	op_vec_release(&kernel->running);
	op_session_release(&kernel->symbols);
}

struct op_error *op_imported_kernel_add(struct op_imported_kernel *kernel,
					const struct op_mapping_record *mapping)
{
	if (kernel->parts.count == MOST_PARTS)
		return op_error_new("it has more than %d kernel modules", MOST_PARTS);
	OP_TRY(op_vec_reserve(&kernel->parts, 1));
	struct op_kernel_part part = { .mapping = *mapping };
	part.mapping.path = NULL;
	OP_TRY(op_text_set(&part.path, mapping->path));
	kernel->parts.items[kernel->parts.count++] = part;
	return NULL;
}

static bool is_module(const struct op_kernel_part *part)
{
	return !op_text_starts_with(part->path, "[kernel.kallsyms");
}

/* The symbol whose address the kernel's mapping gives; NULL for a stray piece of it. */
static const char *anchor_of(const struct op_kernel_part *part)
{
	if (op_text_ends_with(part->path, "_stext"))
		return "_stext";
	return strstr(part->path, "_text") || !strcmp(part->path, KERNEL_NAME) ? "_text" : NULL;
}

static uint64_t end_of(const struct op_mapping_record *mapping)
{
	return mapping->start + OP_MIN(mapping->length, UINT64_MAX - mapping->start);
}

static struct op_error *describe(const struct op_kernel_part *part, const char *name,
				 const char *anchor, const struct op_catalogue *catalogue,
				 struct op_image *image)
{
	const struct op_file_id *file = &part->mapping.file;
	image->kind = is_module(part) ? OP_IMAGE_MODULE : OP_IMAGE_KERNEL;
	image->identity = op_catalogue_identity(catalogue, name);
	if (file->build_id_size)
		op_identity_set_build_id(&image->identity, file->build_id, file->build_id_size);
	OP_TRY(op_strings_add(&image->paths, name));
	OP_TRY(op_image_add_anchor(image, anchor, 0));
	return op_kernel_digest_anchors(image);
}

static struct op_error *place(struct op_engine *engine, const struct op_image *image,
			      uint64_t start, uint64_t end)
{
	OP_SCOPED(op_code) code = op_code_of_image(image);
	if (!code)
		return op_error_no_memory();
	return op_engine_map_kernel(engine, (struct op_mapping){ start, end, 0, code });
}

/* Where the running kernel has a symbol; 0 if it does not say. */
static uint64_t running_address(const char *name)
{
	OP_AUTO_FCLOSE FILE *kallsyms = fopen(OP_KALLSYMS_PATH, "re");
	OP_AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	struct op_kallsym symbol;
	while (kallsyms && op_kallsyms_next(kallsyms, &line, &capacity, &symbol))
		if (!strcmp(symbol.name, name))
			return symbol.address;
	return 0;
}

/* Offsets are from the anchor, so another boot of the same build names them as well. */
static struct op_error *note_if_running(struct op_imported_kernel *kernel, struct op_image *image,
					uint64_t start)
{
	struct op_identity running = { 0 };
	op_kernel_notes_read("/sys/kernel/notes", &running);
	struct op_identity *recorded = &image->identity;
	const bool same_build =
		running.build_id_size &&
		!memcmp(running.build_id, recorded->build_id, sizeof running.build_id);
	kernel->running.count = 0;
	if (!same_build && (recorded->build_id_size || !kernel->this_boot))
		return NULL;
	const uint64_t address = running_address(image->anchors.items[0].name);
	if (!address || (!same_build && address != start))
		return NULL;
	op_identity_set_build_id(recorded, running.build_id, running.build_id_size);
	return op_vec_push(&kernel->running, (struct op_kernel_place){ op_image_key(image), address,
								       UINT64_MAX - address });
}

/* The range may be far too wide, so the modules go over it. If it is missing, or hidden as zeroes,
 * all that can be said of a sample is that it is the kernel's. */
static struct op_error *place_kernel(struct op_imported_kernel *kernel,
				     const struct op_catalogue *catalogue, struct op_engine *engine)
{
	OP_LOCAL(op_image) image = { 0 };
	OP_VEC_EACH(part, &kernel->parts) {
		const struct op_mapping_record *mapping = &part->mapping;
		const uint64_t start = mapping->file_offset ? mapping->file_offset : mapping->start;
		if (is_module(part) || !anchor_of(part) || !start || start >= end_of(mapping))
			continue;
		OP_TRY(describe(part, KERNEL_NAME, anchor_of(part), catalogue, &image));
		OP_TRY(note_if_running(kernel, &image, start));
		return place(engine, &image, start, end_of(mapping));
	}
	OP_TRY(op_strings_add(&image.paths, KERNEL_NAME));
	return place(engine, &image, 0, UINT64_MAX);
}

struct op_error *op_imported_kernel_place(struct op_imported_kernel *kernel,
					  const struct op_catalogue *catalogue, uint64_t now_ns,
					  struct op_engine *engine)
{
	/* One more than the count, so that a recording with neither is placed once too. */
	if (kernel->parts_placed == kernel->parts.count + 1 &&
	    kernel->build_ids_placed == catalogue->build_ids.count)
		return NULL;
	kernel->parts_placed = kernel->parts.count + 1;
	kernel->build_ids_placed = catalogue->build_ids.count;

	kernel->this_boot = op_local_is_this_boot(catalogue, now_ns);
	op_engine_unmap_kernel(engine);
	OP_TRY(place_kernel(kernel, catalogue, engine));
	OP_VEC_EACH(part, &kernel->parts) {
		if (!is_module(part) || !part->mapping.start)
			continue;
		OP_LOCAL(op_image) image = { 0 };
		OP_TRY(describe(part, part->path, ".text", catalogue, &image));
		OP_TRY(place(engine, &image, part->mapping.start, end_of(&part->mapping)));
	}
	return NULL;
}

struct op_error *op_imported_kernel_name(struct op_imported_kernel *kernel,
					 struct op_session *flush)
{
	return op_kallsyms_attach(OP_KALLSYMS_PATH, &kernel->running, &kernel->symbols, flush);
}
