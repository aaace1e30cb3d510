/* Runs the line program of one unit (DWARF 2 to 5), and finds the row for an address.
 *
 * Rows are kept by sequence, one for each stretch of code, because sequences can overlap: that of a
 * function that the linker discarded starts near address 0, and is dropped here, and those of
 * identical code folding (ICF) all start at one address. libdw is not used because it sorts all
 * rows into one list, and does not say which sequence each came from. For the program of
 * testsuite/symbols/discarded.test, libdw 0.188 gave the wrong line for 295 of a function's 374
 * bytes with GNU ld, and 206 with gold. */
#pragma once

#include "libop/base/cursor.h"
#include "pp/symbols/elf/ranges.h"

struct op_line_row {
	uint64_t address;
	uint32_t file; /* a number in the unit's table of files */
	uint32_t line;
	uint32_t column;
	uint32_t discriminator;
};

struct op_line_sequence {
	size_t first_row;
	size_t rows;
};

/* All zeroes is an empty one. */
struct op_line_table {
	OP_VEC(struct op_line_row) rows;
	OP_VEC(struct op_line_sequence) sequences;
	struct op_ranges extents; /* the item is a position in `sequences` */
	uint64_t discarded_bytes; /* the length of the longest sequence that was left out */
};

void op_line_table_release(struct op_line_table *table);

/* Runs the line program at the cursor, and keeps the sequences that start in `code`, which is
 * indexed. After an error the table can only be released. */
OP_MUST_CHECK struct op_error *op_line_table_read(struct op_cursor program,
						  const struct op_ranges *code,
						  struct op_line_table *table);

/* The last row at or before the address in the sequence that holds it, or NULL. Lowers *end to
 * where the answer changes. */
const struct op_line_row *op_line_table_find(const struct op_line_table *table, uint64_t address,
					     uint64_t *end);
