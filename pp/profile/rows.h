/* Rows add samples up for a report. A tool chooses a key for each count, such as its function, and
 * op_rows_add() keeps a tally for that key in each column of the profile.
 *
 * A key may name a parent row, so rows can nest: images, then functions, then offsets. When all
 * have been added, op_children_build() lists each parent's rows, for sorting and printing.
 *
 * Only cells that have samples take memory. All zeroes is an empty set; a row's id is its place. */
#pragma once

#include "pp/profile/profile.h"

struct op_row {
	struct op_row_key {
		uint64_t subject; /* the caller's choice: an image, a function, an offset */
		uint32_t owner;   /* likewise; usually op_profile_owner(), or OP_NONE */
		uint32_t parent;  /* a row, or OP_NONE */
	} key;
	struct op_tally first; /* in column 0 */
	uint64_t samples;      /* in all columns */
};

struct op_cell {
	struct op_cell_key {
		uint32_t row;
		uint32_t column;
	} key;
	struct op_tally tally;
};

struct op_rows {
	OP_TABLE(struct op_row) rows;
	OP_TABLE(struct op_cell) cells; /* of the columns after the first */
};

void op_rows_release(struct op_rows *rows);

/* Finds or makes the row, adds the tally to it, and gives its id, if `id` is not NULL. */
OP_MUST_CHECK struct op_error *op_rows_add(struct op_rows *rows, struct op_row_key key,
					   uint32_t column, struct op_tally tally, uint32_t *id);

/* Zeroes for the row OP_NONE. */
struct op_tally op_rows_tally(const struct op_rows *rows, uint32_t row, uint32_t column);

/* OP_NONE if there is no such row. */
uint32_t op_rows_find(const struct op_rows *rows, struct op_row_key key);

/* A row of some set. */
struct op_row_ref {
	const struct op_rows *rows;
	uint32_t row;
};

static inline struct op_tally op_row_tally(struct op_row_ref ref, uint32_t column)
{
	return op_rows_tally(ref.rows, ref.row, column);
}

/* Adds every column of a row to the row with this key. */
OP_MUST_CHECK struct op_error *op_rows_add_row(struct op_rows *rows, struct op_row_key key,
					       struct op_row_ref from, size_t column_count,
					       uint32_t *id);

/* The rows of a finished set, grouped by parent. All zeroes is an empty one. */
struct op_children {
	uint32_t *ids;
	uint32_t *starts; /* the rows without a parent come first */
};

struct op_row_ids {
	uint32_t *items;
	size_t count;
};

/* Parents are ids below parent_count, in this set or another. */
OP_MUST_CHECK struct op_error *op_children_build(const struct op_rows *rows, size_t parent_count,
						 struct op_children *children);
void op_children_release(struct op_children *children);

/* On loan; the caller may put them in another order. `parent` may be OP_NONE. */
struct op_row_ids op_children_of(const struct op_children *children, uint32_t parent);

/* Heaviest first in the first column, whose weight this is, and then by samples in all columns;
 * or by ascending subject. */
void op_rows_sort_by_weight(const struct op_rows *rows, enum op_weight weight,
			    struct op_row_ids ids);
void op_rows_sort_by_subject(const struct op_rows *rows, struct op_row_ids ids);
int op_rows_compare_weight(struct op_row_ref a, struct op_row_ref b, enum op_weight weight);
