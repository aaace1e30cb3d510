#include "libop/store/places.h"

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
		return NULL;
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

struct op_error *op_places_prune(const struct op_places *places, struct op_image *image)
{
	/* The symbols saved for a file that has gone are few, and its places are not collected. */
	if (!image->symbols.count || image->kind == OP_IMAGE_FILE)
		return NULL;
	OP_AUTO_FREE bool *needed = calloc(image->symbols.count, sizeof *needed);
	if (!needed)
		return op_error_no_memory();
	const struct op_digest key = op_image_key(image);
	const uint64_t own = op_image_place_of(&key, 0).image;
	OP_VEC_EACH(place, &places->table) {
		const struct op_saved_symbol *symbol =
			place->key.image == own ? op_image_symbol_at(image, place->key.offset)
						: NULL;
		if (symbol)
			needed[symbol - image->symbols.items] = true;
	}

	size_t kept = 0;
	for (size_t i = 0; i < image->symbols.count; i++)
		if (needed[i])
			image->symbols.items[kept++] = image->symbols.items[i];
		else
			free(image->symbols.items[i].name);
	image->symbols.count = kept;
	return NULL;
}
