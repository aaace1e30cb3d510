/* Reads the copy of /proc/kallsyms in perf's build-id cache, to name kernel samples when there is
 * no vmlinux. */
#include <fcntl.h>

#include "libop/base/file.h"
#include "libop/kernel/kallsyms.h"
#include "pp/symbols/elf/placement.h"
#include "pp/symbols/search/lookup.h"

enum {
	MOST_BYTES = 256 << 20
};

static int compare_entries(const void *left, const void *right)
{
	const struct op_kallsym *a = left;
	const struct op_kallsym *b = right;
	if (a->address != b->address)
		return OP_ORDER(a->address, b->address);
	const int order = OP_ORDER(strspn(a->name, "_"), strspn(b->name, "_"));
	return order ? order : strcmp(a->name, b->name);
}

/* Adds the kernel's own functions to `out` as saved symbols, measured from the anchor. */
static struct op_error *load(const char *path, struct op_anchor anchor, struct op_image *out)
{
	OP_LOCAL(op_buffer) text = { 0 };
	OP_TRY(op_file_read(AT_FDCWD, path, MOST_BYTES, &text));
	OP_LOCAL_VEC(struct op_kallsym) entries = { 0 };
	uint64_t base = 0;
	for (char *rest = (char *)text.bytes; rest;) {
		struct op_kallsym entry;
		if (!op_kallsyms_parse(strsep(&rest, "\n"), &entry) || entry.module ||
		    !op_kallsym_is_usable(&entry))
			continue;
		if (!strcmp(entry.name, anchor.name))
			base = entry.address - anchor.offset;
		OP_TRY(op_vec_push(&entries, entry));
	}
	if (!base)
		return op_error_new("it gives no address for %s", anchor.name);

	op_vec_sort(&entries, compare_entries);
	for (size_t i = 0, next = 0; i < entries.count; i++) {
		const struct op_kallsym *entry = &entries.items[i];
		while (next < entries.count && entries.items[next].address <= entry->address)
			next++;
		if (op_kallsym_is_code(entry) && entry->address >= base && next < entries.count)
			OP_TRY(op_image_add_symbol(out, entry->address - base,
						   entries.items[next].address - entry->address,
						   entry->name));
	}
	return NULL;
}

struct op_error *op_lookup_try_kallsyms(struct op_lookup *lookup, const char *folder)
{
	if (lookup->image.kind != OP_IMAGE_KERNEL || lookup->frozen ||
	    lookup->image.symbols.count || lookup->from_files.symbols.count)
		return NULL;
	OP_AUTO_FREE char *path = op_text_format("%s/kallsyms", folder);
	if (!path)
		return op_error_no_memory();
	struct op_error *err = load(path, op_kernel_anchor(&lookup->image), &lookup->from_files);
	if (err)
		return op_lookup_note_error(lookup, path, err);
	OP_TRY(op_text_set(&lookup->kallsyms, path));
	return op_lookup_note(lookup, path, OP_ATTEMPT_USED, "symbols");
}
