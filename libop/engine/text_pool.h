/* Inside the engine: one copy of each name and path that labels may hold, so that labels are
 * compared by address and copied without a count of references.
 *
 * Texts that nobody needs any more are collected. When op_text_pool_is_due(), the owner calls
 * op_text_pool_keep() with every text that is still in use, and then op_text_pool_collect(). */
#pragma once

#include "libop/base/digest.h"
#include "libop/base/table.h"
#include "libop/model/labels.h"

/* All zeroes is empty. */
struct op_text_pool {
	OP_TABLE(struct op_pooled_text {
		struct op_digest key;
		char *text;
		bool kept;
	}) texts;
	size_t bytes;      /* about what they take */
	size_t kept_bytes; /* the same, after the last collection */
};

void op_text_pool_release(struct op_text_pool *pool);

/* Replaces *text, unless it is NULL, with the pool's copy. Allocates only for a new text. */
OP_MUST_CHECK struct op_error *op_text_pool_intern(struct op_text_pool *pool, const char **text);

bool op_text_pool_is_due(const struct op_text_pool *pool);

/* Both accept NULL texts, and texts that are not the pool's. */
void op_text_pool_keep(struct op_text_pool *pool, const char *text);
void op_text_pool_keep_labels(struct op_text_pool *pool, const struct op_sample_labels *labels);

void op_text_pool_collect(struct op_text_pool *pool);
