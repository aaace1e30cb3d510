/* The places that rows refer to, and so the saved symbols that are worth keeping when space is
 * short. All zeroes is an empty set. */
#pragma once

#include "libop/model/session.h"

struct op_image_place {
	struct op_image_place_key {
		uint64_t image; /* the start of its key */
		uint64_t offset;
	} key;
};

struct op_places {
	OP_TABLE(struct op_image_place) table;
};

void op_places_release(struct op_places *places);

struct op_image_place_key op_image_place_of(const struct op_digest *image_key, uint64_t offset);

/* Adds those of counts, frames and branches. A file's saved symbols are few, so all of its places
 * count as one. */
OP_MUST_CHECK struct op_error *op_places_add(struct op_places *places,
					     const struct op_session *session);

/* Drops the saved symbols of the session's images that hold none of the places, and the
 * contents of a vDSO that has none. */
OP_MUST_CHECK struct op_error *op_places_prune(const struct op_places *places,
					       struct op_session *session);
