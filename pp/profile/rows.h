/* Sums for a report: nested rows, each with a tally in every column of a profile. Only the cells
 * that have samples take memory. All zeroes is an empty set; a row's position is its id. */
#pragma once

#include "pp/profile/profile.h"

struct op_row {
	struct op_row_key {
		uint64_t subject; /* the maker's choice: an image, a function, an offset */
		uint32_t owner;   /* the image that it is filed under, or OP_NONE */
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

static inline void op_tally_add(struct op_tally *sum, struct op_tally more)
{
	sum->samples += more.samples;
	sum->period += more.period;
}
