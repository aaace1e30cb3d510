#include "libop/base/table.h"

/* The slot that holds `wanted`, on the probe path of this key. */
static size_t slot_holding(const struct op_index *index, const void *key, size_t key_bytes,
			   size_t wanted)
{
	size_t at = op_table_hash(key, key_bytes) & index->mask;
	while (index->slots[at] != wanted)
		at = (at + 1) & index->mask;
	return at;
}

void op_table_rebuild(void *table, size_t row_bytes, size_t key_bytes)
{
	struct op_any_table *t = table;
	if (!t->index.slots)
		return;
	memset(t->index.slots, 0, (t->index.mask + 1) * sizeof *t->index.slots);
	for (size_t i = 0; i < t->count; i++) {
		const size_t at = slot_holding(&t->index, t->items + i * row_bytes, key_bytes, 0);
		t->index.slots[at] = (uint32_t)i + 1;
	}
}

/* Keeps the index at most half full, so that probe paths stay short. */
bool op_table_make_room(void *table, size_t row_bytes, size_t key_bytes, size_t more)
{
	struct op_any_table *t = table;
	if (more > UINT32_MAX / 4 - t->count)
		return false;
	if (t->count + more > t->capacity &&
	    op_vec_grow(&t->items, &t->capacity, t->count, more, row_bytes))
		return false;
	if (t->index.slots && t->count + more <= (t->index.mask + 1) / 2)
		return true;

	size_t size = 8;
	while (t->count + more > size / 2)
		size *= 2;
	uint32_t *slots = calloc(size, sizeof *slots);
	if (!slots)
		return false;
	free(t->index.slots);
	t->index = (struct op_index){ .slots = slots, .mask = size - 1 };
	op_table_rebuild(t, row_bytes, key_bytes);
	return true;
}

void *op_table_append(void *table, size_t row_bytes, size_t key_bytes, const void *key)
{
	struct op_any_table *t = table;
	if (!op_table_make_room(t, row_bytes, key_bytes, 1))
		return NULL;
	char *row = t->items + t->count++ * row_bytes;
	memset(row, 0, row_bytes);
	memcpy(row, key, key_bytes);
	t->index.slots[slot_holding(&t->index, key, key_bytes, 0)] = (uint32_t)t->count;
	return row;
}

/* Frees a slot, and moves later ones back so that no probe path is broken. */
static void free_slot(struct op_any_table *t, size_t row_bytes, size_t key_bytes, size_t hole)
{
	const size_t mask = t->index.mask;
	uint32_t *const slots = t->index.slots;
	for (size_t at = (hole + 1) & mask; slots[at]; at = (at + 1) & mask) {
		const size_t home =
			op_table_hash(t->items + (slots[at] - 1) * row_bytes, key_bytes);
		if (((at - home) & mask) >= ((at - hole) & mask)) {
			slots[hole] = slots[at];
			hole = at;
		}
	}
	slots[hole] = 0;
}

void op_table_erase(void *table, size_t row_bytes, size_t key_bytes, const void *key)
{
	struct op_any_table *t = table;
	char *row = op_table_lookup(t, row_bytes, key_bytes, key);
	if (!row)
		return;
	const size_t slot = (size_t)(row - t->items) / row_bytes + 1;
	free_slot(t, row_bytes, key_bytes, slot_holding(&t->index, row, key_bytes, slot));
	if (slot != t->count) {
		memcpy(row, t->items + (t->count - 1) * row_bytes, row_bytes);
		t->index.slots[slot_holding(&t->index, row, key_bytes, t->count)] = (uint32_t)slot;
	}
	t->count--;
}

void op_table_drop(void *table)
{
	struct op_any_table *t = table;
	free(t->items);
	free(t->index.slots);
	*t = (struct op_any_table){ 0 };
}
