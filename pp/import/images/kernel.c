#include "pp/import/images/kernel.h"

#include <sys/stat.h>

#include "libop/base/file.h"
#include "libop/kernel/modules.h"
#include "pp/import/images/local.h"

#define KERNEL_NAME "[kernel.kallsyms]"

enum {
	MOST_PARTS = 16384
};

void op_imported_kernel_release(struct op_imported_kernel *kernel)
{
	OP_VEC_EACH(part, &kernel->parts)
		free(*part);
	op_vec_release(&kernel->parts);
	free(kernel->saved_kallsyms);
	op_vec_release(&kernel->listed);
	op_session_release(&kernel->symbols);
}

void op_imported_kernel_look_beside(struct op_imported_kernel *kernel, const char *recording)
{
	const char *base = op_text_base_name(recording);
	OP_AUTO_FREE char *path =
		op_text_format("%.*skcore_dir/kallsyms", (int)(base - recording), recording);
	struct stat status;
	if (path && !strcmp(base, "data") && !stat(path, &status) && S_ISREG(status.st_mode))
		kernel->saved_kallsyms = OP_MOVE(path);
}

struct op_error *op_imported_kernel_add(struct op_imported_kernel *kernel,
					const struct op_record *mapping)
{
	if (kernel->parts.count == MOST_PARTS)
		return op_error_new("it has more than %d kernel modules", MOST_PARTS);
	OP_TRY(op_vec_reserve(&kernel->parts, 1));
	struct op_record *copy = op_record_clone(mapping);
	return copy ? op_vec_push(&kernel->parts, copy) : op_error_no_memory();
}

static bool is_module(const struct op_mapping_record *part)
{
	return !op_text_starts_with(part->path, "[kernel.kallsyms");
}

/* The symbol whose address the kernel's mapping gives; NULL for a stray piece of it. */
static const char *anchor_of(const struct op_mapping_record *part)
{
	if (op_text_ends_with(part->path, "_stext"))
		return "_stext";
	return strstr(part->path, "_text") || !strcmp(part->path, KERNEL_NAME) ? "_text" : NULL;
}

static uint64_t end_of(const struct op_mapping_record *mapping)
{
	return mapping->start + OP_MIN(mapping->length, UINT64_MAX - mapping->start);
}

static struct op_error *describe(const struct op_mapping_record *part, const char *name,
				 const char *anchor, const struct op_metadata *metadata,
				 struct op_image *image)
{
	const struct op_file_id *file = &part->file;
	image->kind = is_module(part) ? OP_IMAGE_MODULE : OP_IMAGE_KERNEL;
	image->identity = op_metadata_identity(metadata, name);
	if (file->build_id_size)
		op_identity_set_build_id(&image->identity, file->build_id, file->build_id_size);
	OP_TRY(op_strings_add(&image->paths, name));
	OP_TRY(op_image_add_anchor(image, anchor, 0));
	return op_kernel_digest_anchors(image);
}

static struct op_error *place(struct op_engine *engine, const struct op_image *image,
			      uint64_t start, uint64_t end)
{
	OP_SCOPED(op_mapped_file) code = op_mapped_file_of_image(image);
	if (!code)
		return op_error_no_memory();
	return op_engine_map_kernel(engine, (struct op_mapping){ start, end, 0, code });
}

/* 0 if the list does not say. */
static uint64_t listed_address(const char *path, const char *name)
{
	OP_AUTO_FCLOSE FILE *kallsyms = fopen(path, "re");
	OP_AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	struct op_kallsym symbol;
	while (kallsyms && op_kallsyms_next(kallsyms, &line, &capacity, &symbol))
		if (!strcmp(symbol.name, name))
			return symbol.address;
	return 0;
}

static struct op_error *use_list(struct op_imported_kernel *kernel, const char *path,
				 const struct op_image *image, uint64_t address)
{
	kernel->kallsyms = path;
	return op_vec_push(&kernel->listed, (struct op_kernel_place){ op_image_key(image), address,
								      UINT64_MAX - address });
}

/* A recorder that was killed wrote no hostname. perf ends the kernel's mapping at one of these. */
static bool ends_like_the_running_kernel(uint64_t end)
{
	return listed_address(OP_KALLSYMS_PATH, "_etext") == end ||
	       listed_address(OP_KALLSYMS_PATH, "_edata") == end;
}

/* Offsets are from the anchor, so another boot of the same build names them as well. */
static struct op_error *find_list(struct op_imported_kernel *kernel, struct op_metadata *metadata,
				  uint64_t now_ns, struct op_image *image, struct op_mapping range)
{
	struct op_identity running = { 0 };
	op_kernel_notes_read("/sys/kernel/notes", &running);
	struct op_identity *recorded = &image->identity;
	const char *anchor = image->anchors.items[0].name;
	const bool same_build =
		running.build_id_size &&
		!memcmp(running.build_id, recorded->build_id, sizeof running.build_id);
	if (kernel->saved_kallsyms && recorded->build_id_size &&
	    listed_address(kernel->saved_kallsyms, anchor) == range.start)
		return use_list(kernel, kernel->saved_kallsyms, image, range.start);
	if (!same_build &&
	    (recorded->build_id_size || !op_local_may_be_this_boot(metadata, now_ns)))
		return NULL;

	const uint64_t address = listed_address(OP_KALLSYMS_PATH, anchor);
	if (!address || (!same_build && address != range.start))
		return NULL;
	if (!same_build && !op_local_is_this_boot(metadata, now_ns)) {
		if (!ends_like_the_running_kernel(range.end))
			return NULL;
		metadata->has_running_kernel = true;
	}
	op_identity_set_build_id(recorded, running.build_id, running.build_id_size);
	return use_list(kernel, OP_KALLSYMS_PATH, image, address);
}

/* The range may be far too wide, so the modules go over it. If it is missing, or hidden as zeroes,
 * all that can be said of a sample is that it is the kernel's. */
static struct op_error *place_kernel(struct op_imported_kernel *kernel,
				     struct op_metadata *metadata, uint64_t now_ns,
				     struct op_engine *engine)
{
	kernel->listed.count = 0;
	OP_LOCAL(op_image) image = { 0 };
	OP_VEC_EACH(record, &kernel->parts) {
		const struct op_mapping_record *part = &(*record)->mapping;
		const uint64_t start = part->file_offset ? part->file_offset : part->start;
		if (is_module(part) || !anchor_of(part) || !start || start >= end_of(part))
			continue;
		OP_TRY(describe(part, KERNEL_NAME, anchor_of(part), metadata, &image));
		OP_TRY(find_list(kernel, metadata, now_ns, &image,
				 (struct op_mapping){ .start = start, .end = end_of(part) }));
		OP_TRY(op_simpleperf_symbols_attach(&metadata->simpleperf.symbols, KERNEL_NAME,
						    start, &image));
		return place(engine, &image, start, end_of(part));
	}
	OP_TRY(op_strings_add(&image.paths, KERNEL_NAME));
	return place(engine, &image, 0, UINT64_MAX);
}

/* The kernel's name for what perf calls "/lib/modules/.../snd-pcm.ko.xz" or "[snd_pcm]". */
static struct op_module module_of(const struct op_mapping_record *part)
{
	struct op_module module = { .base = part->start };
	const char *name = op_text_base_name(part->path);
	name += *name == '[';
	OP_SET_TEXT(module.name, "%.*s", (int)strcspn(name, ".]"), name);
	for (char *dash; (dash = strchr(module.name, '-'));)
		*dash = '_';
	return module;
}

/* Whether the module is loaded now where it was then. Gives the build-id of what is loaded. */
static bool is_loaded(const struct op_module *module, struct op_identity *identity)
{
	char path[sizeof module->name + 64];
	char line[32];
	uint64_t address = 0;
	OP_SET_TEXT(path, "/sys/module/%s/sections/.text", module->name);
	if (!op_file_first_line(path, line, sizeof line) || !op_text_to_u64(line, 16, &address) ||
	    address != module->base)
		return false;
	OP_SET_TEXT(path, "/sys/module/%s/notes/.note.gnu.build-id", module->name);
	op_kernel_notes_read(path, identity);
	return identity->build_id_size;
}

/* Lets the kallsyms that names the kernel name a module too. If the recording has no build-id
 * for the module, it must have been made in this boot. */
static struct op_error *list_module(struct op_imported_kernel *kernel,
				    const struct op_mapping_record *part, bool this_boot,
				    struct op_image *image)
{
	const struct op_module module = module_of(part);
	struct op_identity *recorded = &image->identity;
	struct op_identity loaded = { 0 };
	if (kernel->kallsyms == kernel->saved_kallsyms) {
		if (!recorded->build_id_size)
			return NULL;
	} else if (!is_loaded(&module, &loaded) ||
		   (recorded->build_id_size ? memcmp(recorded->build_id, loaded.build_id,
						     sizeof loaded.build_id) != 0
					    : !this_boot)) {
		return NULL;
	} else if (!recorded->build_id_size) {
		op_identity_set_build_id(recorded, loaded.build_id, loaded.build_id_size);
	}
	OP_TRY(op_strings_add(&image->paths, module.name));
	return op_vec_push(&kernel->listed,
			   (struct op_kernel_place){ op_image_key(image), module.base,
						     end_of(part) - module.base });
}

struct op_error *op_imported_kernel_place(struct op_imported_kernel *kernel,
					  struct op_metadata *metadata, uint64_t now_ns,
					  struct op_engine *engine)
{
	/* One more than the count, so that a recording with neither is placed once too. */
	if (kernel->parts_placed == kernel->parts.count + 1 &&
	    kernel->build_ids_placed == metadata->build_ids.count)
		return NULL;
	kernel->parts_placed = kernel->parts.count + 1;
	kernel->build_ids_placed = metadata->build_ids.count;

	op_engine_unmap_kernel(engine);
	OP_TRY(place_kernel(kernel, metadata, now_ns, engine));
	const bool this_boot = op_local_is_this_boot(metadata, now_ns);
	OP_VEC_EACH(record, &kernel->parts) {
		const struct op_mapping_record *part = &(*record)->mapping;
		if (!is_module(part) || !part->start)
			continue;
		OP_LOCAL(op_image) image = { 0 };
		OP_TRY(describe(part, part->path, ".text", metadata, &image));
		if (kernel->listed.count)
			OP_TRY(list_module(kernel, part, this_boot, &image));
		OP_TRY(op_simpleperf_symbols_attach(&metadata->simpleperf.symbols, part->path, 0,
						    &image));
		OP_TRY(place(engine, &image, part->start, end_of(part)));
	}
	return NULL;
}

struct op_error *op_imported_kernel_name(struct op_imported_kernel *kernel,
					 struct op_session *flush)
{
	if (!kernel->listed.count)
		return NULL;
	return op_kallsyms_attach(kernel->kallsyms, &kernel->listed, &kernel->symbols, flush);
}
