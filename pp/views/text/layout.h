/* Writing a table of symbols as text, in the columns that OProfile's scripts parse: see "Layout" in
 * opreport(1). Set `report`, call op_layout_open(), and then op_layout_write() for each row. */
#pragma once

#include "pp/profile/percent.h"
#include "pp/views/tables/pairing.h"

/* The preamble, escaped; with --no-header only its notes, on standard error. */
OP_MUST_CHECK struct op_error *op_layout_preamble(struct op_report *report);

/* Which fields a table has, and its state. */
struct op_layout {
	struct op_report *report;
	const struct op_pairing *pairing; /* set it for a differential table */

	/* Private. */
	bool self, total, image, application, wide_vma;
	const char *first_owner;
	size_t padding; /* spaces held back until the next field, so that no line ends in them */
	struct op_tally *running; /* by column; and then again, for nested lines */
};

void op_layout_release(struct op_layout *layout);

/* Makes room for rows that will be written but are not among those given to op_layout_open(). */
void op_layout_measure(struct op_layout *layout, const op_symbol_list *rows);

/* Chooses the fields by the options and the rows, and writes the preamble and the titles. */
OP_MUST_CHECK struct op_error *op_layout_open(struct op_layout *layout, const op_symbol_list *rows);

/* `whole` is what the percentages are shares of. */
void op_layout_write(struct op_layout *layout, const struct op_symbol_row *row,
		     struct op_row_ref whole);

/* Details or arcs: indented, without totals, and with running totals of their own. */
void op_layout_write_nested(struct op_layout *layout, const op_symbol_list *rows,
			    struct op_row_ref whole);
