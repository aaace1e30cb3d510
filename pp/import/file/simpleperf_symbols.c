#include "pp/import/file/simpleperf_symbols.h"

#include "libop/base/digest.h"

enum file_type {
	KERNEL,
	MODULE,
	ELF_FILE,
	DEX_FILE
};

/* Fields of the protocol buffers: a file's, a symbol's, and the one of an ELF file or a module. */
enum {
	FILE_PATH = 1,
	FILE_TYPE = 2,
	FILE_CODE_VADDR = 3,
	FILE_SYMBOL = 4,
	FILE_ELF = 6,
	FILE_MODULE = 7,
	SYMBOL_VADDR = 1,
	SYMBOL_SIZE = 2,
	SYMBOL_NAME = 3,
	CODE_OFFSET = 1,
};

/* By whether it is the zygote's. The engine takes a name in brackets for a pseudo-image. */
static const char *const caches[] = { "JIT app cache", "JIT zygote cache" };
static const char *const nameless_caches[] = { "[JIT app cache]", "[JIT zygote cache]" };

static void op_simpleperf_file_release(struct op_simpleperf_file *file)
{
	op_image_release(&file->symbols);
}

void op_simpleperf_symbols_release(struct op_simpleperf_symbols *symbols)
{
	OP_VEC_EACH(file, &symbols->files)
		op_simpleperf_file_release(file);
	op_table_release(&symbols->files);
}

static struct op_error *add_symbol(struct op_simpleperf_file *file, uint64_t vaddr, uint64_t size,
				   const char *name)
{
	return size && *name ? op_image_add_symbol(&file->symbols, vaddr, size, name) : NULL;
}

static struct op_error *read_fields(struct op_cursor *in, struct op_simpleperf_file *file,
				    char **path)
{
	OP_TRY(op_text_set(path, op_cursor_string(in)));
	file->type = op_cursor_u32(in);
	file->code_vaddr = op_cursor_u64(in);
	for (uint32_t left = op_cursor_u32(in); left && !in->failed; left--) {
		const uint64_t vaddr = op_cursor_u64(in);
		const uint32_t size = op_cursor_u32(in);
		OP_TRY(add_symbol(file, vaddr, size, op_cursor_string(in)));
	}
	if (file->type != DEX_FILE && in->left)
		file->code_offset = op_cursor_u64(in);
	return NULL;
}

struct field {
	uint64_t number;
	uint64_t value;
	struct op_cursor bytes;
};

static bool next_field(struct op_cursor *in, struct field *field)
{
	if (!in->left)
		return false;
	const uint64_t tag = op_cursor_varint(in);
	*field = (struct field){ .number = tag >> 3 };
	if (tag % 8 == 0)
		field->value = op_cursor_varint(in);
	else if (tag % 8 == 2)
		field->bytes = op_cursor_split(in, op_cursor_varint(in));
	else
		op_cursor_take(in, tag % 8 == 1 ? 8 : tag % 8 == 5 ? 4 : UINT64_MAX);
	return !in->failed;
}

/* The last one with that number; a field that is absent is zero. */
static struct field field_of(struct op_cursor message, uint64_t number)
{
	struct field found = { 0 };
	for (struct field field; next_field(&message, &field);)
		if (field.number == number)
			found = field;
	return found;
}

static char *text_of(struct op_cursor message, uint64_t number)
{
	const struct op_cursor bytes = field_of(message, number).bytes;
	return strndup(bytes.left ? (const char *)bytes.at : "", bytes.left);
}

static struct op_error *read_message(struct op_cursor *in, struct op_simpleperf_file *file,
				     char **path)
{
	*path = text_of(*in, FILE_PATH);
	file->type = field_of(*in, FILE_TYPE).value;
	file->code_vaddr = field_of(*in, FILE_CODE_VADDR).value;
	for (struct field field; next_field(in, &field);) {
		if (field.number == FILE_ELF || field.number == FILE_MODULE)
			file->code_offset = field_of(field.bytes, CODE_OFFSET).value;
		if (field.number != FILE_SYMBOL)
			continue;
		OP_AUTO_FREE char *name = text_of(field.bytes, SYMBOL_NAME);
		OP_TRY(name ? add_symbol(file, field_of(field.bytes, SYMBOL_VADDR).value,
					 field_of(field.bytes, SYMBOL_SIZE).value, name)
			    : op_error_no_memory());
	}
	return *path ? NULL : op_error_no_memory();
}

static struct op_simpleperf_file *file_at(const struct op_simpleperf_symbols *symbols,
					  const char *path)
{
	const struct op_digest key = op_digest_of(path, strlen(path));
	return op_table_find(&symbols->files, &key);
}

static bool is_zygotes(const char *path)
{
	return strstr(path, "jit_zygote_cache");
}

/* A method's symbols have the addresses at which it ran. */
static struct op_error *add_to_cache(struct op_simpleperf_symbols *symbols,
				     struct op_simpleperf_file *method, const char *cache_path)
{
	const struct op_digest key = op_digest_of(cache_path, strlen(cache_path));
	struct op_simpleperf_file *cache = op_table_put(&symbols->files, &key);
	if (!cache)
		return op_error_no_memory();
	cache->type = DEX_FILE; /* whose addresses are offsets too */
	method->cache_offset = symbols->cache_bytes;
	const uint64_t low = method->symbols.symbols.items[0].offset;
	OP_VEC_EACH(symbol, &method->symbols.symbols) {
		const uint64_t offset = method->cache_offset + (symbol->offset - low);
		OP_TRY(add_symbol(cache, offset, symbol->size, symbol->name));
		symbols->cache_bytes = OP_MAX(symbols->cache_bytes, offset + symbol->size);
	}
	return NULL;
}

struct op_error *op_simpleperf_symbols_read(struct op_simpleperf_symbols *symbols,
					    enum op_simpleperf_feature feature,
					    struct op_cursor *in)
{
	while (in->left) {
		struct op_cursor entry = op_cursor_split(in, op_cursor_u32(in));
		OP_LOCAL(op_simpleperf_file) file = { .code_offset = UINT64_MAX };
		OP_AUTO_FREE char *path = NULL;
		OP_TRY(feature == OP_FEATURE_FILE ? read_fields(&entry, &file, &path)
						  : read_message(&entry, &file, &path));
		if (entry.failed)
			op_cursor_fail(in);
		if (entry.failed || !file.symbols.symbols.count || file.type > DEX_FILE)
			continue;
		if (strstr(path, "jit_app_cache") || is_zygotes(path))
			OP_TRY(add_to_cache(symbols, &file, caches[is_zygotes(path)]));
		file.key = op_digest_of(path, strlen(path));
		struct op_simpleperf_file *row = op_table_put(&symbols->files, &file.key);
		if (!row)
			return op_error_no_memory();
		OP_SWAP(*row, file);
	}
	return NULL;
}

void op_simpleperf_symbols_map_method(const struct op_simpleperf_symbols *symbols,
				      struct op_mapping_record *mapping)
{
	const struct op_simpleperf_file *method = file_at(symbols, mapping->path);
	const struct op_saved_symbol *symbol =
		method ? op_image_symbol_at(&method->symbols, mapping->start) : NULL;
	const bool named =
		symbol && mapping->length <= symbol->size - (mapping->start - symbol->offset);
	mapping->path = (named ? caches : nameless_caches)[is_zygotes(mapping->path)];
	if (named)
		mapping->file_offset = method->cache_offset +
				       (mapping->start - method->symbols.symbols.items[0].offset);
}

/* What to add to a symbol's address to get its offset in the image. */
static uint64_t shift_of(const struct op_simpleperf_file *file, uint64_t base)
{
	if (file->type == KERNEL)
		return -base;
	if (file->type == DEX_FILE)
		return 0;
	if (file->code_offset != UINT64_MAX)
		return file->code_offset - file->code_vaddr;
	return (file->type == ELF_FILE ? base : 0) - file->code_vaddr;
}

struct op_error *op_simpleperf_symbols_attach(const struct op_simpleperf_symbols *symbols,
					      const char *path, uint64_t base,
					      struct op_image *image)
{
	const struct op_simpleperf_file *file = file_at(symbols, path);
	if (!file)
		return NULL;
	OP_SCOPED(op_hasher) hasher = op_hasher_new();
	if (!hasher)
		return op_error_no_memory();
	OP_VEC_EACH(symbol, &file->symbols.symbols) {
		const uint64_t offset = symbol->offset + shift_of(file, base);
		if (offset > INT64_MAX) /* it lies before the image */
			continue;
		OP_TRY(op_image_add_symbol(image, offset, symbol->size, symbol->name));
		op_hasher_add_u64(hasher, offset);
		op_hasher_add(hasher, symbol->name, strlen(symbol->name));
	}
	if (!op_identity_is_known(&image->identity)) {
		image->identity.has_content = true;
		image->identity.content = op_hasher_digest(hasher);
	}
	return NULL;
}
