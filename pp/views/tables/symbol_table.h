/* The figures of every view that lists symbols. */
#pragma once

#include "pp/views/view.h"

/* A function under an application, with its samples. */
struct op_symbol_row {
	struct op_profile *profile;
	uint32_t function;
	uint32_t owner;
	struct op_row_ref self;
	struct op_row_ref
		total; /* with its callees; the same as `self` if those were not asked for */
};

struct op_symbol_list {
	struct op_symbol_row *items;
	size_t count;
	size_t capacity;
};

static inline void op_symbol_list_release(struct op_symbol_list *list)
{
	op_vec_release(list);
}

/* The owner in the key of a function's own samples among its callees. */
#define OP_ARC_SELF 0

struct op_symbol_table {
	struct op_profile *profile;
	struct op_rows self;         /* subject: a function */
	struct op_rows totals;       /* with --inclusive; a row has the same id as in `self` */
	struct op_rows whole;        /* row 0: what percentages are shares of */
	struct op_symbol_list shown; /* in order */

	/* The parents of these are rows of `self`. A subject is an offset, or a row of `self`. */
	struct op_rows details, callers, callees;
	struct op_children details_of, callers_of, callees_of;
};

/* *table starts as zeroes, must not move, and is released by the caller even after an error.
 * `whole_list` ignores the threshold. */
OP_MUST_CHECK struct op_error *op_symbol_table_build(const struct op_report *report,
						     struct op_profile *profile, bool whole_list,
						     struct op_symbol_table *table);
void op_symbol_table_release(struct op_symbol_table *table);

struct op_symbol_row op_symbol_table_row(const struct op_symbol_table *table, uint32_t row);

/* Puts a list in the order of --sort and --reverse-sort. */
void op_symbol_list_sort(const struct op_report *report, struct op_symbol_list *listing);

static inline uint32_t op_symbol_row_image(const struct op_symbol_row *listed)
{
	return op_profile_function(listed->profile, listed->function)->key.image;
}

/* A place in the code, as shown. Without an address, `vma` is 0; without a line, no file. */
struct op_shown_place {
	uint64_t vma;
	struct op_source_position position;
};

/* The positions are looked up only with --debug-info. */
struct op_shown_place op_shown_place_of_function(const struct op_report *report,
						 struct op_profile *profile, uint32_t function);
struct op_shown_place op_shown_place_of_offset(const struct op_report *report,
					       struct op_profile *profile, uint32_t image,
					       uint64_t offset);
