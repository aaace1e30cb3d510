/* The hash table: an OP_VEC of rows in the order added, and an index over their keys.
 *
 * A row is a struct whose first member is called `key`. Keys are compared as bytes, so they have
 * no padding, and their size is a multiple of four. A row's position serves as its id until a row
 * is removed. All zeroes is an empty table; adding moves the rows.
 *
 *	struct hits { uint64_t key; uint64_t count; };
 *	OP_TABLE(struct hits) table = { 0 };
 *	struct hits *row = op_table_put(&table, &address);
 *
 * Whoever sorts, drops or re-keys rows in place calls op_table_reindex() before the next look-up.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/vec.h"

struct op_index {
	uint32_t *slots; /* a row's position plus one; 0 is free */
	size_t mask;
};

#define OP_TABLE(type)                 \
	struct {                       \
		type *items;           \
		size_t count;          \
		size_t capacity;       \
		struct op_index index; \
	}

#define OP_LOCAL_TABLE(type) __attribute__((cleanup(op_table_drop))) OP_TABLE(type)

/* The row with this key, or NULL. Allocates nothing. */
#define op_table_find(table, key_pointer) \
	((__typeof__((table)->items))op_table_lookup(OP_TABLE_ARGS(table, key_pointer)))

/* The row with this key, added with its other members zero if it is new. NULL without memory. */
#define op_table_put(table, key_pointer) \
	((__typeof__((table)->items))op_table_intern(OP_TABLE_ARGS(table, key_pointer)))

/* After this, so many puts cannot fail. False without memory. */
#define op_table_reserve(table, more) op_table_make_room((table), OP_TABLE_SHAPE(table), (more))

/* A look-up misses the cache twice, in the index and then in the row. Whoever has many to make can
 * overlap the misses by calling these, in this order, well ahead of each. The table has room. */
#define op_table_fetch_slot(table, key_pointer) op_prefetch(OP_TABLE_SLOT(table, key_pointer))
#define op_table_fetch_row(table, key_pointer)                                             \
	op_table_fetch(&(table)->items[OP_MAX(*OP_TABLE_SLOT(table, key_pointer), 1) - 1], \
		       sizeof *(table)->items)

/* Removes the row with this key, if any. The last row takes its place. */
#define op_table_remove(table, key_pointer) op_table_erase(OP_TABLE_ARGS(table, key_pointer))

/* Rows with equal keys must have been merged. Allocates nothing. */
#define op_table_reindex(table) op_table_rebuild((table), OP_TABLE_SHAPE(table))

#define op_table_id(table, row) ((uint32_t)((row) - (table)->items))
#define op_table_release(table) op_table_drop(table)

/* The untyped half. */

#define OP_TABLE_SHAPE(table) sizeof *(table)->items, sizeof(table)->items->key
#define OP_TABLE_ARGS(table, key_pointer) \
	(table), OP_TABLE_SHAPE(table), (1 ? (key_pointer) : &(table)->items->key)

#define OP_TABLE_SLOT(table, key_pointer)                                                \
	(&(table)->index.slots[op_table_hash((key_pointer), sizeof(table)->items->key) & \
			       (table)->index.mask])

struct __attribute__((may_alias)) op_any_table {
	char *items;
	size_t count;
	size_t capacity;
	struct op_index index;
};

bool op_table_make_room(void *table, size_t row_bytes, size_t key_bytes, size_t more);
void *op_table_append(void *table, size_t row_bytes, size_t key_bytes, const void *key);
void op_table_erase(void *table, size_t row_bytes, size_t key_bytes, const void *key);
void op_table_rebuild(void *table, size_t row_bytes, size_t key_bytes);
void op_table_drop(void *table);

static inline void op_table_fetch(const void *row, size_t row_bytes)
{
	op_prefetch(row);
	op_prefetch((const char *)row + row_bytes - 1); /* it may lie across two lines */
}

/* Inline, so that the key's size is a constant wherever samples are counted. */
static inline size_t op_table_hash(const void *key, size_t key_bytes)
{
	uint64_t hash = 0;
#pragma GCC unroll 8
	for (size_t at = 0; at < key_bytes; at += sizeof(uint32_t)) {
		uint32_t word;
		memcpy(&word, (const char *)key + at, sizeof word);
		hash = (hash + word) * UINT64_C(0x9e3779b97f4a7c15);
	}
	return (size_t)(hash >> 32);
}

static inline void *op_table_lookup(const void *table, size_t row_bytes, size_t key_bytes,
				    const void *key)
{
	const struct op_any_table *t = table;
	if (!t->index.slots)
		return NULL;
	for (size_t at = op_table_hash(key, key_bytes);; at++) {
		const uint32_t slot = t->index.slots[at & t->index.mask];
		if (!slot)
			return NULL;
		char *row = t->items + (slot - 1) * row_bytes;
		if (!memcmp(row, key, key_bytes))
			return row;
	}
}

static inline void *op_table_intern(void *table, size_t row_bytes, size_t key_bytes,
				    const void *key)
{
	void *row = op_table_lookup(table, row_bytes, key_bytes, key);
	return row ? row : op_table_append(table, row_bytes, key_bytes, key);
}
