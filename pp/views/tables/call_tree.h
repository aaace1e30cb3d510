/* The call tree, from the top down or, with --invert, from the bottom up. */
#pragma once

#include "pp/views/tables/symbol_table.h"

struct op_call_tree {
	struct op_rows totals;       /* subject: a function */
	struct op_rows self;         /* with the same ids. Bottom up, only the roots have any */
	struct op_symbol_list shown; /* each node before its children */
};

/* *tree starts as zeroes, must not move, and is released by the caller even after an error. */
OP_MUST_CHECK struct op_error *op_call_tree_build(const struct op_report *report,
						  struct op_call_tree *tree);
void op_call_tree_release(struct op_call_tree *tree);
