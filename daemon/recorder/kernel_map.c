#include "daemon/recorder/kernel_map.h"

#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/kernel/bpf_programs.h"

#define QUIET_NS (OP_SECOND_NS / 4)

/* /proc/iomem's "Kernel code" starts at _text on some architectures and at _stext on others. */
#define TEXT_SLACK_BYTES (256 << 10)

struct text {
	const char *anchor;
	uint64_t start;
	uint64_t end;
};

/* Saves reading all of kallsyms to find _etext, but only for root. */
static uint64_t text_size_from_iomem(void)
{
	OP_AUTO_FCLOSE FILE *iomem = fopen("/proc/iomem", "re");
	OP_AUTO_FREE char *line = NULL;
	for (size_t capacity = 0; iomem && getline(&line, &capacity, iomem) > 0;) {
		if (!strstr(line, " : Kernel code"))
			continue;
		char *dash;
		const uint64_t first = strtoull(line, &dash, 16);
		const uint64_t last = *dash == '-' ? strtoull(dash + 1, NULL, 16) : 0;
		return last > first ? last - first + 1 + TEXT_SLACK_BYTES : 0;
	}
	return 0;
}

static struct text text_from_kallsyms(void)
{
	const uint64_t size = text_size_from_iomem();
	OP_AUTO_FCLOSE FILE *kallsyms = fopen(OP_KALLSYMS_PATH, "re");
	OP_AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	struct text text = { 0 };
	struct op_kallsym symbol;
	while (kallsyms && op_kallsyms_next(kallsyms, &line, &capacity, &symbol) &&
	       !symbol.module) {
		if (!symbol.address && (symbol.type == 'T' || symbol.type == 't'))
			break; /* hidden */
		if (!strcmp(symbol.name, "_text"))
			text = (struct text){ "_text", symbol.address, 0 };
		else if (!text.anchor && !strcmp(symbol.name, "_stext"))
			text = (struct text){ "_stext", symbol.address, 0 };
		if (!text.anchor || symbol.address <= text.start)
			continue;
		text.end = size ? text.start + size : symbol.address;
		if (size || !strcmp(symbol.name, "_etext"))
			break;
	}
	return text;
}

static struct op_error *describe_kernel(const char *name, const char *anchor,
					struct op_image *image)
{
	image->kind = OP_IMAGE_KERNEL;
	OP_TRY(op_strings_add(&image->paths, name));
	op_kernel_notes_read("/sys/kernel/notes", &image->identity);
	char banner[512]; /* it holds the time of the build */
	if (!image->identity.build_id_size &&
	    op_file_first_line("/proc/version", banner, sizeof banner)) {
		image->identity.has_content = true;
		image->identity.content = op_digest_of(banner, strlen(banner));
	}
	OP_TRY(op_image_add_anchor(image, anchor, 0));
	return op_kernel_digest_anchors(image);
}

struct op_error *op_kernel_map_note_if_hidden(const struct op_kernel_map *map,
					      struct op_recording *recording)
{
	const char *note =
		access(OP_KALLSYMS_PATH, F_OK)
			? "The kernel has no /proc/kallsyms, so its samples are one row: "
			  "give --vmlinux and --kernel-range, or set CONFIG_KALLSYMS."
			: "The kernel hides its addresses, so its samples are one row: record as "
			  "root, after sysctl kernel.kptr_restrict=1.";
	return map->hidden ? op_strings_add_once(&recording->notes, note) : NULL;
}

struct op_error *op_kernel_map_init(struct op_kernel_map *map, const struct op_settings *settings,
				    struct op_engine *engine, struct op_uuid recording)
{
	*map = (struct op_kernel_map){ .engine = engine, .recording = recording };
	const char *name = settings->vmlinux ? settings->vmlinux : OP_NAME_KALLSYMS;
	struct text text = { 0 };
	if (strcmp(name, OP_VMLINUX_NONE) != 0) {
		text = text_from_kallsyms();
		if (text.end <= text.start)
			text = (struct text){ "_text", settings->kernel_range.start,
					      settings->kernel_range.end };
		map->hidden = text.end <= text.start;
	}

	if (text.end <= text.start) {
		map->kernel = (struct op_mapping){ .end = UINT64_MAX,
						   .code = op_mapped_file_new(OP_IMAGE_UNKNOWN,
									      OP_NAME_NO_VMLINUX) };
	} else {
		OP_LOCAL(op_image) image = { 0 };
		OP_TRY(describe_kernel(name, text.anchor, &image));
		map->kernel = (struct op_mapping){ .start = text.start,
						   .end = text.end,
						   .code = op_mapped_file_of_image(&image) };
	}
	return map->kernel.code ? op_engine_map_kernel(map->engine, map->kernel)
				: op_error_no_memory();
}

void op_kernel_map_release(struct op_kernel_map *map)
{
	op_mapped_file_free(map->kernel.code);
	OP_VEC_EACH(loaded, &map->modules)
		op_mapped_file_free(loaded->code);
	op_vec_release(&map->modules);
}

static struct op_error *add_module(struct op_kernel_map *map, const struct op_module *module)
{
	OP_LOCAL(op_image) image = { 0 };
	OP_TRY(op_module_describe(module, &image));
	if (!image.identity.build_id_size) { /* nothing says that two loads are the same build */
		const struct {
			struct op_uuid recording;
			uint64_t load;
		} origin = { map->recording, map->loads++ };
		image.identity.has_content = true;
		image.identity.content = op_digest_of(&origin, sizeof origin);
	}
	OP_TRY(op_vec_reserve(&map->modules, 1));
	const struct op_loaded_module loaded = { .module = *module,
						 .code = op_mapped_file_of_image(&image) };
	if (!loaded.code)
		return op_error_no_memory();
	map->modules.items[map->modules.count++] = loaded;
	return NULL;
}

/* Crosses off the modules that are already known, and notes those that have gone. */
static bool compare_modules(struct op_kernel_map *map, struct op_modules *present)
{
	bool changed = false;
	for (size_t i = map->modules.count; i--;) {
		struct op_loaded_module *loaded = &map->modules.items[i];
		if (loaded->unloaded) {
			op_mapped_file_free(loaded->code);
			op_vec_splice(&map->modules, i, 1, 0);
			changed = true;
			continue;
		}
		size_t at = 0;
		while (at < present->count &&
		       memcmp(&present->items[at], &loaded->module, sizeof loaded->module) != 0)
			at++;
		if (at < present->count)
			op_vec_splice(present, at, 1, 0);
		else
			changed = loaded->unloaded = true;
	}
	return changed || present->count;
}

/* Later ones are placed over earlier ones. */
static int by_precedence(const void *a, const void *b)
{
	const struct op_loaded_module *left = a;
	const struct op_loaded_module *right = b;
	if (left->module.base == right->module.base)
		return OP_ORDER(right->unloaded, left->unloaded);
	return OP_ORDER(left->module.base, right->module.base);
}

struct op_error *op_kernel_map_refresh(struct op_kernel_map *map)
{
	const uint64_t now_ns = op_clock_ns(CLOCK_MONOTONIC);
	if (now_ns < map->quiet_until_ns || map->kernel.code->image.kind != OP_IMAGE_KERNEL)
		return NULL;
	OP_TRY(op_bpf_programs_list(&map->last_bpf_id, op_engine_consume, map->engine));
	__attribute__((cleanup(op_free_scoped))) struct op_modules present = { 0 };
	OP_TRY(op_modules_read(&present));
	if (!compare_modules(map, &present)) {
		map->quiet_until_ns = now_ns + QUIET_NS;
		return NULL;
	}
	OP_VEC_EACH(module, &present)
		OP_TRY(add_module(map, module));

	op_vec_sort(&map->modules, by_precedence);
	op_engine_unmap_kernel(map->engine);
	OP_TRY(op_engine_map_kernel(map->engine, map->kernel));
	OP_VEC_EACH(loaded, &map->modules) {
		struct op_mapping mapping = { .start = loaded->module.base,
					      .end = loaded->module.base + loaded->module.size,
					      .code = loaded->code };
		if (mapping.start < map->kernel.start)
			mapping.end = OP_MIN(mapping.end, map->kernel.start);
		OP_TRY(op_engine_map_kernel(map->engine, mapping));
	}
	return NULL;
}

static struct op_error *add_place(struct op_kernel_places *places,
				  const struct op_mapped_file *code, uint64_t base, uint64_t size)
{
	return op_vec_push(places,
			   (struct op_kernel_place){ op_image_key(&code->image), base, size });
}

struct op_error *op_kernel_map_places(const struct op_kernel_map *map,
				      struct op_kernel_places *places)
{
	const struct op_mapping *kernel = &map->kernel;
	if (kernel->code->image.kind == OP_IMAGE_KERNEL)
		OP_TRY(add_place(places, kernel->code, kernel->start, kernel->end - kernel->start));
	OP_VEC_EACH(loaded, &map->modules) /* with no size, only symbols found before are used */
		OP_TRY(add_place(places, loaded->code, loaded->module.base,
				 loaded->unloaded ? 0 : loaded->module.size));
	return NULL;
}
