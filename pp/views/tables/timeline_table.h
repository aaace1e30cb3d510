/* For each slice of time, the function that stands out in it. The hottest one would be the idle
 * loop or the usual load in nearly every slice, and hide a stall. */
#pragma once

#include "pp/profile/slices.h"
#include "pp/views/view.h"

struct op_timeline_table {
	struct op_slices slices;

	/* Private. */
	struct op_rows totals;    /* subject: a slice */
	struct op_rows functions; /* subject: a function, over all slices */
	struct op_rows parts;     /* subject: a function; parent: a slice */
	struct op_children parts_of;
};

/* Adds a note to the messages if some rows are estimates. The caller releases the table even after
 * an error. */
OP_MUST_CHECK struct op_error *op_timeline_table_build(struct op_profile *profile,
						       struct op_timeline_table *table);
void op_timeline_table_release(struct op_timeline_table *table);

/* The function whose share of a slice most exceeds its share of all the others. */
struct op_standout {
	struct op_tally total; /* of the slice */
	uint32_t function;     /* OP_NONE in a slice without samples */
	double here, elsewhere;
};
struct op_standout op_timeline_table_row(const struct op_profile *profile,
					 const struct op_timeline_table *table, uint32_t slice,
					 uint32_t column);
