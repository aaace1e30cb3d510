#include "pp/import/images/rules.h"

#include <fcntl.h>

#include "libop/base/file.h"
#include "pp/symbols/binary.h"

void op_imported_rules_release(struct op_imported_rules *rules)
{
	OP_VEC_EACH(row, &rules->pages) {
		op_rule_page_release(row->page);
		free(row->page);
	}
	op_table_release(&rules->pages);
	OP_VEC_EACH(file, &rules->files) {
		op_tables_free(file->tables);
		free(file->bytes);
	}
	op_table_release(&rules->files);
	op_strings_release(&rules->missing);
	op_finder_free(rules->finder);
}

static struct op_error *open_copy(struct op_imported_tables *file, const uint8_t *bytes,
				  size_t size)
{
	file->bytes = malloc(size);
	if (!file->bytes)
		return op_error_no_memory();
	const struct op_tables_source source = {
		.fd = -1, .bytes = op_cursor_over(memcpy(file->bytes, bytes, size), size, false)
	};
	return op_tables_open(&source, &file->tables);
}

static struct op_error *open_tables(struct op_imported_rules *rules, const struct op_search *search,
				    const struct op_image *image, struct op_imported_tables *file)
{
	static const struct op_search usual;
	if (image->contents.size)
		return open_copy(file, image->contents.bytes, image->contents.size);
	search = search ? search : &usual;
	if (!rules->finder)
		OP_TRY(op_finder_new(search, &rules->finder));
	OP_SCOPED(op_binary) binary = NULL;
	OP_TRY(op_binary_open(rules->finder, image, &binary));
	const char *path = op_binary_path(binary, OP_FILE_CODE);
	/* Another build's tables would give wrong callers, so only the user can vouch for a file.
	 */
	if (!path || (op_binary_is_in_doubt(binary) && !search->image_paths))
		return NULL;
	if (image->kind == OP_IMAGE_VDSO || op_binary_archive(binary)) {
		const struct op_cursor contents = op_binary_contents(binary);
		return open_copy(file, contents.at, contents.left);
	}
	/* The tables look in the usual places themselves, and read less than a binary does. */
	const bool looks_elsewhere = search->root || search->image_paths;
	OP_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	const struct op_tables_source source = {
		.fd = fd,
		.path = path,
		.debug_path = looks_elsewhere ? op_binary_path(binary, OP_FILE_DEBUG) : NULL,
	};
	return fd < 0 ? NULL : op_tables_open(&source, &file->tables);
}

struct op_error *op_imported_rules_look_up(struct op_imported_rules *rules,
					   const struct op_search *search,
					   struct op_mapped_file *code, uint64_t offset,
					   const struct op_rule_page **page)
{
	static const struct op_rule_page unread = { .unread = true };
	const struct op_imported_page_key key = { code->image_key,
						  offset - offset % OP_RULE_PAGE_BYTES };
	struct op_imported_page *row = op_table_find(&rules->pages, &key);
	*page = row ? row->page : &unread;
	if (row)
		return NULL;

	struct op_imported_tables *file = op_table_find(&rules->files, &key.image);
	if (!file) {
		if (!(file = op_table_put(&rules->files, &key.image)))
			return op_error_no_memory();
		OP_TRY(open_tables(rules, search, &code->image, file));
		if (!file->tables)
			OP_TRY(op_strings_add_once(&rules->missing, op_mapped_file_path(code)));
	}
	if (!file->tables)
		return NULL;
	OP_AUTO_FREE struct op_rule_page *made = calloc(1, sizeof *made);
	if (!made || !(row = op_table_put(&rules->pages, &key)))
		return op_error_no_memory();
	*page = row->page = OP_MOVE(made);
	return op_tables_make_page(file->tables, key.offset, row->page);
}

struct op_error *op_imported_rules_warn(const struct op_imported_rules *rules,
					struct op_strings *warnings)
{
	if (!rules->missing.count)
		return NULL;
	char others[48] = "";
	if (rules->missing.count > 1)
		OP_SET_TEXT(others, " and %zu more", rules->missing.count - 1);
	return op_strings_addf(
		warnings,
		"stacks end in %s%s, for want of the file that ran; for their callers, "
		"import into a new session with --root or --image-path",
		rules->missing.items[0], others);
}
