#include "libop/model/offset_set.h"

void op_places_release(struct op_places *places)
{
	op_table_release(&places->table);
}

struct op_image_place_key op_image_place_of(const struct op_digest *image_key, uint64_t offset)
{
	struct op_image_place_key key = { .offset = offset };
	memcpy(&key.image, image_key, sizeof key.image);
	return key;
}

static struct op_error *add(struct op_places *places, const struct op_session *session,
			    uint32_t image, uint64_t offset)
{
	if (session->images.items[image].kind == OP_IMAGE_FILE)
		offset = OP_OFFSET_OTHER;
	const struct op_image_place_key key =
		op_image_place_of(&session->image_ids.items[image].key, offset);
	return op_table_put(&places->table, &key) ? NULL : op_error_no_memory();
}

struct op_error *op_places_add(struct op_places *places, const struct op_session *session)
{
	OP_VEC_EACH(row, &session->counts)
		OP_TRY(add(places, session, row->key.image, row->key.offset));
	OP_VEC_EACH(row, &session->frames)
		OP_TRY(add(places, session, row->key.image, row->key.offset));
	OP_VEC_EACH(row, &session->branches) {
		OP_TRY(add(places, session, row->key.from_image, row->key.from));
		OP_TRY(add(places, session, row->key.to_image, row->key.to));
	}
	return NULL;
}

struct pruned_image {
	uint64_t key; /* as in a place */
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

struct op_error *op_places_prune(const struct op_places *places, struct op_session *session)
{
	OP_LOCAL_TABLE(struct pruned_image) images = { 0 };
	size_t symbols = 0;
	for (size_t i = 0; i < session->images.count; i++) {
		struct op_image *image = &session->images.items[i];
		const uint64_t key = op_image_place_of(&session->image_ids.items[i].key, 0).image;
		struct pruned_image *row = op_table_put(&images, &key);
		if (!row)
			return op_error_no_memory();
		*row = (struct pruned_image){ key, image, symbols, false };
		symbols += image->symbols.count;
	}
	OP_AUTO_FREE bool *needed = calloc(symbols + 1, sizeof *needed);
	if (!needed)
		return op_error_no_memory();

	OP_VEC_EACH(place, &places->table) {
		struct pruned_image *row = op_table_find(&images, &place->key.image);
		if (!row)
			continue;
		row->used |= place->key.offset != OP_OFFSET_OTHER;
		const struct op_saved_symbol *symbol =
			op_image_symbol_at(row->image, place->key.offset);
		if (row->image->kind == OP_IMAGE_FILE)
			memset(&needed[row->first], true, row->image->symbols.count);
		else if (symbol)
			needed[row->first + (size_t)(symbol - row->image->symbols.items)] = true;
	}
	OP_VEC_EACH(row, &images) {
		keep_symbols(row->image, &needed[row->first]);
		if (!row->used && row->image->kind == OP_IMAGE_VDSO)
			op_buffer_release(&row->image->contents);
	}
	return NULL;
}
