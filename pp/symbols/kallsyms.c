#include "pp/symbols/kallsyms.h"

#include <fcntl.h>

#include "libop/base/file.h"

enum {
	MOST_BYTES = 256 << 20
};

struct entry {
	uint64_t address;
	const char *name;
	bool code;
};

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left;
	const struct entry *b = right;
	if (a->address != b->address)
		return OP_ORDER(a->address, b->address);
	const int order = OP_ORDER(strspn(a->name, "_"), strspn(b->name, "_"));
	return order ? order : strcmp(a->name, b->name);
}

/* "ADDRESS TYPE NAME". A module's lines go on with a tab and its name. */
static bool parse_line(const char *line, struct entry *out)
{
	char *rest = NULL;
	out->address = strtoull(line, &rest, 16);
	if (!out->address || strlen(rest) < strlen(" T n") || strchr(rest, '\t'))
		return false;
	out->code = strchr("tTwW", rest[1]);
	out->name = rest + strlen(" T ");
	return *out->name != '$';
}

struct op_error *op_kallsyms_load(const char *path, const struct op_anchor *anchor,
				  struct op_image *out)
{
	OP_LOCAL(op_buffer) text = { 0 };
	OP_TRY(op_file_read(AT_FDCWD, path, MOST_BYTES, &text));
	OP_LOCAL_VEC(struct entry) entries = { 0 };
	uint64_t base = 0;
	for (char *rest = (char *)text.bytes; rest;) {
		struct entry entry;
		if (!parse_line(strsep(&rest, "\n"), &entry))
			continue;
		if (!strcmp(entry.name, anchor->name))
			base = entry.address - anchor->offset;
		OP_TRY(op_vec_push(&entries, entry));
	}
	if (!base)
		return op_error_new("it gives no address for %s", anchor->name);

	op_vec_sort(&entries, compare_entries);
	for (size_t i = 0, next = 0; i < entries.count; i++) {
		const struct entry *entry = &entries.items[i];
		while (next < entries.count && entries.items[next].address <= entry->address)
			next++;
		if (entry->code && entry->address >= base && next < entries.count)
			OP_TRY(op_image_add_symbol(out, entry->address - base,
						   entries.items[next].address - entry->address,
						   entry->name));
	}
	return NULL;
}
