/* Writing a table of symbols as text, in the columns that OProfile's scripts parse: see "Layout" in
 * opreport(1).
 *
 *	OP_LOCAL(op_layout) layout = { .report = report };
 *	OP_TRY(op_layout_open(&layout, &table.shown));
 *	OP_VEC_EACH(symbol, &table.shown) {
 *		const struct op_table_line line = op_layout_line(&layout, *symbol, table.whole);
 *		op_layout_write(&layout, &line);
 *	}
 */
#pragma once

#include "pp/profile/percent.h"
#include "pp/views/tables/pairing.h"

/* The preamble, escaped; with --no-header only its notes, on standard error. */
OP_MUST_CHECK struct op_error *op_layout_preamble(struct op_report *report);

/* Which fields a table has, and its state. Set `report`, and leave the rest zero. */
struct op_layout {
	struct op_report *report;

	/* Private. */
	bool self, total, difference, image, application, wide_vma;
	const char *first_owner;
	size_t padding; /* spaces held back until the next field, so that no line ends in them */
	struct op_tally *running; /* by column; and then again, for nested lines */
};

void op_layout_release(struct op_layout *layout);

/* Makes room for a row that will be written but is not among those given to op_layout_open(). */
void op_layout_measure(struct op_layout *layout, const struct op_symbol_row *symbol);

/* Chooses the fields by the options and the rows, and writes the preamble and the titles. */
OP_MUST_CHECK struct op_error *op_layout_open(struct op_layout *layout, const op_symbol_list *rows);

struct op_table_line {
	struct op_symbol_row symbol;
	struct op_row_ref whole; /* what its percentages are shares of */
	struct op_shown_address place;
	const struct op_pairing *pairing; /* in a differential table */
	bool nested;                      /* under a symbol: indented, and without totals */
	bool nameless;
	const char *suffix;
};

/* Call it before each group of nested lines: their running totals start from 0. */
void op_layout_begin_nested(struct op_layout *layout);

/* A line for a row of the table itself, to be changed as needed. */
struct op_table_line op_layout_line(const struct op_layout *layout, struct op_symbol_row symbol,
				    struct op_row_ref whole);
void op_layout_write(struct op_layout *layout, const struct op_table_line *line);
