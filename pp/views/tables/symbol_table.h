/* The list of symbols that --symbols, --details and --callgraph show, as text or as JSON. The
 * profile adds up each function's samples, callers and callees; this applies the filters, the
 * threshold and the order that the command line asks for. Build the table, and then go over
 * table->shown. */
#pragma once

#include "pp/profile/calls/function_table.h"
#include "pp/views/view.h"

/* One row of a list of symbols: a function, the image that it is filed under, and its samples. */
struct op_symbol_row {
	struct op_profile *profile;
	uint32_t function;
	uint32_t owner;
	struct op_row_ref self;
	struct op_row_ref total; /* with its callees; `self` if those were not asked for */
	uint32_t depth;          /* in a call tree */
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
 * `whole_list` ignores the threshold. */
OP_MUST_CHECK struct op_error *op_symbol_table_build(const struct op_report *report,
						     struct op_profile *profile, bool whole_list,
						     struct op_symbol_table *table);
void op_symbol_table_release(struct op_symbol_table *table);

enum op_arc_side {
	OP_CALLERS,
	OP_CALLEES, /* one of these arcs holds the symbol's own samples */
};

/* The calls to or from one symbol. The subject of each is the table's row at its other end. */
struct op_arcs {
	const struct op_rows *rows;
	struct op_row_ids ids;
};

/* With --callgraph, for a symbol that is shown. The heaviest come first. */
struct op_arcs op_symbol_table_arcs(const struct op_symbol_table *table,
				    const struct op_symbol_row *symbol, enum op_arc_side side);

/* The symbol at the other end of the arc at a position, with the arc's samples as its `self`. */
struct op_symbol_row op_symbol_table_arc(const struct op_symbol_table *table, struct op_arcs arcs,
					 size_t at);

static inline bool op_arc_is_self(struct op_arcs arcs, size_t at)
{
	return arcs.rows->rows.items[arcs.ids.items[at]].key.owner == OP_ARC_SELF;
}

/* With --details: a symbol's rows in table->functions.details, by address. */
struct op_row_ids op_symbol_table_details(const struct op_symbol_table *table,
					  const struct op_symbol_row *symbol);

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

/* The positions are looked up only with --debug-info. */
struct op_shown_address op_shown_address_of(const struct op_report *report,
					    struct op_profile *profile, uint32_t function);
struct op_shown_address op_shown_address_at(const struct op_report *report,
					    struct op_profile *profile, uint32_t image,
					    uint64_t offset);
