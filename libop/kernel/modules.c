#include "libop/kernel/modules.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>

#include "libop/base/file.h"
#include "libop/elf/identify.h"

enum {
	MOST_NOTE_BYTES = 64 << 10
};

static int by_base(const void *a, const void *b)
{
	return OP_ORDER(((const struct op_module *)a)->base, ((const struct op_module *)b)->base);
}

struct op_error *op_modules_read(struct op_modules *modules)
{
	OP_AUTO_FCLOSE FILE *list = fopen("/proc/modules", "re");
	OP_AUTO_FREE char *line = NULL;
	for (size_t capacity = 0; list && getline(&line, &capacity, list) > 0;) {
		struct op_module module = { 0 };
		const size_t length = strcspn(line, " ");
		const char *address = strstr(line, " 0x");
		if (length >= sizeof module.name || !address)
			continue;
		memcpy(module.name, line, length);
		module.size = strtoull(line + length, NULL, 10);
		module.base = strtoull(address, NULL, 16);
		if (module.base)
			OP_TRY(op_vec_push(modules, module));
	}
	op_vec_sort(modules, by_base);
	return NULL;
}

void op_kernel_notes_read(const char *path, struct op_identity *identity)
{
	OP_LOCAL(op_buffer) notes = { 0 };
	OP_SCOPED(op_error) err = op_file_read(AT_FDCWD, path, MOST_NOTE_BYTES, &notes);
	if (!err)
		op_elf_notes_build_id(notes.bytes, notes.size, identity);
}

static int by_offset_and_name(const void *a, const void *b)
{
	const struct op_anchor *left = a;
	const struct op_anchor *right = b;
	return left->offset != right->offset ? OP_ORDER(left->offset, right->offset)
					     : strcmp(left->name, right->name);
}

struct op_error *op_kernel_digest_anchors(struct op_image *image)
{
	OP_SCOPED(op_hasher) hasher = op_hasher_new();
	if (!hasher)
		return op_error_no_memory();
	op_vec_sort(&image->anchors, by_offset_and_name);
	OP_VEC_EACH(anchor, &image->anchors) {
		op_hasher_add(hasher, anchor->name, strlen(anchor->name) + 1);
		op_hasher_add_u64(hasher, anchor->offset);
	}
	image->identity.has_layout = true;
	image->identity.layout = op_hasher_digest(hasher);
	return NULL;
}

static struct op_error *add_section(const struct op_module *module, const char *section,
				    struct op_image *image)
{
	char path[PATH_MAX];
	char text[32];
	uint64_t address;
	if (!strstr(section, "text") || op_text_starts_with(section, ".init"))
		return NULL; /* start-up code is loaded elsewhere, and freed */
	(void)snprintf(path, sizeof path, "/sys/module/%s/sections/%s", module->name, section);
	if (!op_file_first_line(path, text, sizeof text) || !op_text_to_u64(text, 16, &address) ||
	    address - module->base >= module->size)
		return NULL;
	return op_image_add_anchor(image, section, address - module->base);
}

struct op_error *op_module_describe(const struct op_module *module, struct op_image *image)
{
	char path[PATH_MAX];
	image->kind = OP_IMAGE_MODULE;
	OP_TRY(op_strings_addf(&image->paths, "/%s", module->name));
	(void)snprintf(path, sizeof path, "/sys/module/%s/notes/.note.gnu.build-id", module->name);
	op_kernel_notes_read(path, &image->identity);

	(void)snprintf(path, sizeof path, "/sys/module/%s/sections", module->name);
	DIR *sections = opendir(path);
	struct op_error *err = NULL;
	for (const struct dirent *entry; sections && !err && (entry = readdir(sections));)
		err = add_section(module, entry->d_name, image);
	if (sections)
		closedir(sections);
	return err ? err : op_kernel_digest_anchors(image);
}
