#include "libop/engine/text_pool.h"

enum {
	ROW_BYTES = 64, /* with its share of the index, and what malloc() adds to the text */
	LEAST_GARBAGE_BYTES = 128 << 10
};

void op_text_pool_release(struct op_text_pool *pool)
{
	OP_VEC_EACH(row, &pool->texts)
		free(row->text);
	op_table_release(&pool->texts);
	pool->bytes = pool->kept_bytes = 0;
}

struct op_error *op_text_pool_intern(struct op_text_pool *pool, const char **text)
{
	if (!*text)
		return NULL;
	const size_t length = strlen(*text);
	const struct op_digest key = op_digest_of(*text, length);
	struct op_pooled_text *row = op_table_find(&pool->texts, &key);
	if (!row) {
		OP_AUTO_FREE char *copy = strdup(*text);
		row = copy ? op_table_put(&pool->texts, &key) : NULL;
		if (!row)
			return op_error_no_memory();
		row->text = OP_MOVE(copy);
		pool->bytes += ROW_BYTES + length;
	}
	*text = row->text;
	return NULL;
}

bool op_text_pool_is_due(const struct op_text_pool *pool)
{
	return pool->bytes > 2 * pool->kept_bytes + LEAST_GARBAGE_BYTES;
}

void op_text_pool_keep(struct op_text_pool *pool, const char *text)
{
	if (!text)
		return;
	const struct op_digest key = op_digest_of(text, strlen(text));
	struct op_pooled_text *row = op_table_find(&pool->texts, &key);
	if (row)
		row->kept = true;
}

void op_text_pool_keep_labels(struct op_text_pool *pool, const struct op_sample_labels *labels)
{
	for (uint32_t key = 0; key < OP_LABEL_KEY_COUNT; key++)
		if (op_label_types[key].is_text)
			op_text_pool_keep(pool, labels->values[key].text);
}

void op_text_pool_collect(struct op_text_pool *pool)
{
	size_t count = 0;
	OP_VEC_EACH(row, &pool->texts) {
		if (row->kept) {
			row->kept = false;
			pool->texts.items[count++] = *row;
		} else {
			pool->bytes -= ROW_BYTES + strlen(row->text);
			free(row->text);
		}
	}
	pool->texts.count = count;
	op_table_reindex(&pool->texts);
	pool->kept_bytes = pool->bytes;
}
