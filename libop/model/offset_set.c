#include "libop/model/offset_set.h"

void op_offset_set_release(struct op_offset_set *set)
{
	op_table_release(&set->offsets);
}

static struct op_image_offset_key key_of(const struct op_session *session, size_t image,
					 uint64_t offset)
{
	struct op_image_offset_key key = { .offset = offset };
	memcpy(&key.image, &session->image_ids.items[image].key, sizeof key.image);
	return key;
}

void op_offset_set_add_saved(struct op_offset_set *set, const struct op_session *session)
{
	for (size_t i = 0; i < session->images.count; i++) {
		struct op_image_offset_key key = key_of(session, i, OP_WHOLE_IMAGE);
		if (session->images.items[i].contents.size)
			(void)op_table_put(&set->offsets, &key);
		OP_VEC_EACH(symbol, &session->images.items[i].symbols) {
			key.offset = symbol->offset;
			(void)op_table_put(&set->offsets, &key);
		}
	}
}

bool op_offset_set_has(const struct op_offset_set *set, const struct op_session *session,
		       size_t image, uint64_t offset)
{
	const struct op_image_offset_key key = key_of(session, image, offset);
	return set && op_table_find(&set->offsets, &key);
}

static struct op_error *add(struct op_offset_set *set, const struct op_session *session,
			    uint32_t image, uint64_t offset)
{
	const bool whole = session->images.items[image].kind == OP_IMAGE_FILE;
	if (!whole && offset == OP_OFFSET_OTHER)
		return NULL;
	const struct op_image_offset_key key =
		key_of(session, image, whole ? OP_WHOLE_IMAGE : offset);
	return op_table_put(&set->offsets, &key) ? NULL : op_error_no_memory();
}

struct op_error *op_offset_set_add_rows(struct op_offset_set *set, const struct op_session *session)
{
	OP_VEC_EACH(row, &session->counts)
		OP_TRY(add(set, session, row->key.image, row->key.offset));
	OP_VEC_EACH(row, &session->frames)
		OP_TRY(add(set, session, row->key.image, row->key.offset));
	OP_VEC_EACH(row, &session->branches) {
		OP_TRY(add(set, session, row->key.from_image, row->key.from));
		OP_TRY(add(set, session, row->key.to_image, row->key.to));
	}
	return NULL;
}

struct pruned_image {
	uint64_t key; /* as in the set */
	struct op_image *image;
	size_t first; /* its symbols' position among those of all the images */
	bool used;
};

static void keep_symbols(struct op_image *image, const bool *needed)
{
	size_t kept = 0;
	for (size_t i = 0; i < image->symbols.count; i++)
		if (needed[i])
			image->symbols.items[kept++] = image->symbols.items[i];
		else
			free(image->symbols.items[i].name);
	image->symbols.count = kept;
}

struct op_error *op_offset_set_prune(const struct op_offset_set *set, struct op_session *session)
{
	OP_LOCAL_TABLE(struct pruned_image) images = { 0 };
	size_t symbols = 0;
	for (size_t i = 0; i < session->images.count; i++) {
		struct op_image *image = &session->images.items[i];
		const uint64_t key = key_of(session, i, 0).image;
		struct pruned_image *row = op_table_put(&images, &key);
		if (!row)
			return op_error_no_memory();
		*row = (struct pruned_image){ key, image, symbols, false };
		symbols += image->symbols.count;
	}
	OP_AUTO_FREE bool *needed = calloc(symbols + 1, sizeof *needed);
	if (!needed)
		return op_error_no_memory();

	OP_VEC_EACH(entry, &set->offsets) {
		struct pruned_image *row = op_table_find(&images, &entry->key.image);
		if (!row)
			continue;
		row->used = true;
		const struct op_saved_symbol *symbol =
			op_image_symbol_at(row->image, entry->key.offset);
		if (symbol)
			needed[row->first + (size_t)(symbol - row->image->symbols.items)] = true;
	}
	OP_VEC_EACH(row, &images) {
		const struct op_image_offset_key whole = { row->key, OP_WHOLE_IMAGE };
		if (!op_table_find(&set->offsets, &whole))
			keep_symbols(row->image, &needed[row->first]);
		if (!row->used && row->image->kind == OP_IMAGE_VDSO)
			op_buffer_release(&row->image->contents);
	}
	return NULL;
}
