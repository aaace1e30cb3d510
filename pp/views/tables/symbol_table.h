/* The list of symbols that --symbols, --details and --callgraph show, as text or as JSON. The
 * profile adds up each function's samples, callers and callees; this applies the filters, the
 * threshold and the order that the command line asks for. Build the table, and then go over
 * table->shown. */
#pragma once

#include "pp/profile/calls/function_table.h"
#include "pp/views/view.h"

enum op_row_kind {
	OP_ROW_SYMBOL,
	OP_ROW_DETAIL, /* one address in a symbol */
	OP_ROW_CALLER, /* the other end of an arc; `self` has the arc's samples */
	OP_ROW_CALLEE,
	OP_ROW_SELF, /* among a symbol's callees: its own samples */
};

/* One row of a list of symbols: a function, the image that it is filed under, and its samples. */
struct op_symbol_row {
	struct op_profile *profile;
	uint32_t function;
	uint32_t owner;
	struct op_row_ref self;
	struct op_row_ref total; /* with its callees; `self` if those were not asked for */
	uint32_t depth;          /* in a call tree */
	enum op_row_kind kind;
	uint64_t offset; /* of a detail */
};

typedef OP_VEC(struct op_symbol_row) op_symbol_list;

struct op_symbol_table {
	struct op_profile *profile;
	struct op_function_table functions;
	op_symbol_list shown;     /* in order */
	struct op_row_ref whole;  /* what percentages are shares of */
	struct op_rows remaining; /* the sum of the symbols that pass a filter */
};

/* *table starts as zeroes, must not move, and is released by the caller even after an error.
 * `whole_list` leaves the rows unsorted, and ignores the threshold. */
OP_MUST_CHECK struct op_error *op_symbol_table_build(const struct op_report *report,
						     struct op_profile *profile, bool whole_list,
						     struct op_symbol_table *table);
void op_symbol_table_release(struct op_symbol_table *table);

/* Replaces the list with the rows that go under a symbol: its details by address, or its callers
 * or callees, heaviest first. */
OP_MUST_CHECK struct op_error *op_symbol_table_nested(const struct op_symbol_table *table,
						      const struct op_symbol_row *symbol,
						      enum op_row_kind kind, op_symbol_list *list);

/* Puts a list in the order of --sort and --reverse-sort. */
void op_symbol_list_sort(const struct op_report *report, op_symbol_list *list);

static inline uint32_t op_symbol_row_image(const struct op_symbol_row *symbol)
{
	return op_profile_function(symbol->profile, symbol->function)->key.image;
}

/* A place in the code, as shown. Without an address, `vma` is 0; without a line, no file. */
struct op_shown_address {
	uint64_t vma;
	struct op_source_position position;
};

/* The position is looked up only with --debug-info. Of the row, only `profile` and `function` need
 * be set, and for a detail `kind` and `offset`. */
struct op_shown_address op_symbol_row_address(const struct op_report *report,
					      const struct op_symbol_row *row);
