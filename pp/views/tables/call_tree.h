/* The call tree of --tree, from the outermost callers down, or of --invert, from the sampled
 * functions up. Build it, and then go over tree->shown, which is already filtered and in order. */
#pragma once

#include "pp/views/tables/symbol_table.h"

struct op_call_tree {
	struct op_rows totals; /* subject: a function */
	struct op_rows self;   /* with the same ids. Bottom up, only the roots have any */
	op_symbol_list shown;  /* each node before its children */
};

/* *tree starts as zeroes, must not move, and is released by the caller even after an error. */
OP_MUST_CHECK struct op_error *op_call_tree_build(const struct op_report *report,
						  struct op_call_tree *tree);
void op_call_tree_release(struct op_call_tree *tree);
