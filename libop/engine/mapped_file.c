#include "libop/engine/mapped_file.h"

struct op_mapped_file *op_mapped_file_hold(struct op_mapped_file *code)
{
	if (code)
		code->references++;
	return code;
}

/* NOLINTNEXTLINE(misc-no-recursion): a chain of ancestors is short */
void op_mapped_file_free(struct op_mapped_file *code)
{
	if (!code || --code->references)
		return;
	if (code->pool)
		op_table_remove(&code->pool->codes, &code->pool_key);
	if (code->claim)
		code->claim->count--;
	op_mapped_file_free(code->anonymous);
	op_mapped_file_free(code->inherited.parent);
	free(code->archive_path);
	op_image_release(&code->image);
	free(code);
}

void op_mapped_file_assign(struct op_mapped_file **owner, struct op_mapped_file *code)
{
	struct op_mapped_file *old = *owner;
	*owner = op_mapped_file_hold(code);
	op_mapped_file_free(old);
}

struct op_mapped_file *op_mapped_file_new(enum op_image_kind kind, const char *path)
{
	OP_SCOPED(op_mapped_file) code = op_mapped_file_hold(calloc(1, sizeof *code));
	if (!code || op_strings_add(&code->image.paths, path))
		return NULL;
	code->image.kind = kind;
	code->state = kind == OP_IMAGE_UNKNOWN ? OP_MAPPED_IDENTIFIED : OP_MAPPED_UNASKED;
	return OP_MOVE(code);
}

struct op_mapped_file *op_mapped_file_of_image(const struct op_image *image)
{
	OP_SCOPED(op_mapped_file) code = op_mapped_file_hold(calloc(1, sizeof *code));
	if (!code || op_image_absorb(&code->image, image))
		return NULL;
	code->state = OP_MAPPED_IDENTIFIED;
	return OP_MOVE(code);
}

struct op_mapped_file *op_mapped_file_of_kernel_symbol(const struct op_kernel_symbol_record *symbol)
{
	OP_SCOPED(op_mapped_file) code = op_mapped_file_new(OP_IMAGE_MODULE, symbol->name);
	if (!code || op_image_add_symbol(&code->image, 0, symbol->length, symbol->name))
		return NULL;
	/* A BPF program's name holds a hash of its instructions. */
	code->image.identity.has_content = true;
	code->image.identity.content = op_digest_of(symbol->name, strlen(symbol->name));
	code->state = OP_MAPPED_IDENTIFIED;
	return OP_MOVE(code);
}

struct op_error *op_mapped_file_set_member(struct op_mapped_file *code,
					   const struct op_zip_member *member)
{
	char *path = op_text_format("%s" OP_ZIP_SEPARATOR "%s", op_mapped_file_disk_path(code),
				    member->name);
	if (!path)
		return op_error_no_memory();
	OP_SWAP(path, code->image.paths.items[0]);
	if (!code->archive_path)
		code->archive_path = OP_MOVE(path);
	free(path);
	code->member = member->extent;
	return NULL;
}

static bool may_share(const struct op_mapped_file *code, uint64_t mapped_ns)
{
	if (code->state == OP_MAPPED_UNASKED || code->pool->files_never_change ||
	    mapped_ns <= code->asked_ns)
		return true;
	return code->image.kind != OP_IMAGE_FILE && code->state != OP_MAPPED_UNIDENTIFIED;
}

struct op_mapped_file *op_mapped_file_share(struct op_mapped_file_pool *pool,
					    enum op_image_kind kind, const char *path,
					    const struct op_file_id *file, uint64_t mapped_offset,
					    uint64_t mapped_ns)
{
	const struct {
		struct op_file_id file;
		struct op_digest path;
		uint64_t offset;
	} name = { *file, op_digest_of(path, strlen(path)), mapped_offset };
	const struct op_digest key = op_digest_of(&name, sizeof name);

	struct op_pooled_file *row = op_table_find(&pool->codes, &key);
	if (row && may_share(row->code, mapped_ns))
		return op_mapped_file_hold(row->code);

	OP_SCOPED(op_mapped_file) code = op_mapped_file_new(kind, path);
	row = code ? op_table_put(&pool->codes, &key) : NULL;
	if (!row)
		return NULL;
	if (row->code)
		row->code->pool = NULL;
	row->code = code;
	code->file = *file;
	code->mapped_offset = mapped_offset;
	code->pool = pool;
	code->pool_key = key;
	return OP_MOVE(code);
}
