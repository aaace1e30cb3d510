/* A profile's samples added up by function: each function's own samples and, on request, its
 * samples by offset, its total with its callees, and its callers and callees. opreport's lists of
 * symbols and its call graph print this table.
 *
 * A function has one row for each of its owners. Under recursion a sample counts once in a total,
 * but in an arc it counts each time that the arc is in its stack, as it does in OProfile. */
#pragma once

#include "pp/profile/rows.h"

struct op_function_table_options {
	bool inlined;           /* an inlined function has its own row */
	bool exclude_dependent; /* as in the request */
	bool details;
	bool inclusive; /* these two need a profile that was loaded with request.stacks */
	bool callgraph;
};

/* Among a function's callees, the row of its own samples has this in place of an owner. */
#define OP_ARC_SELF 0

struct op_function_table {
	struct op_rows self;   /* subject: a function */
	struct op_rows totals; /* with `inclusive`; a row has the same id as in `self` */

	/* The parents of these are rows of `self`. A subject is an offset, or a row of `self`. */
	struct op_rows details, callers, callees;
	struct op_children details_of, callers_of, callees_of;
};

/* *table starts as zeroes, and is released by the caller even after an error. */
OP_MUST_CHECK struct op_error *op_function_table_build(struct op_profile *profile,
						       struct op_function_table_options options,
						       struct op_function_table *table);
void op_function_table_release(struct op_function_table *table);
