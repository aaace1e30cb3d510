/* Applies --include-symbols and --exclude-symbols. A tool either tests each function as it makes
 * its rows, or drops the other functions' samples from the profile first. */
#pragma once

#include "pp/profile/functions.h"

static inline bool op_symbol_filter_is_set(const struct op_symbol_filter *filter)
{
	return filter->include.count || filter->exclude.count;
}

/* A function passes if it is in `include`, or that is empty, and is not in `exclude`. */
bool op_symbol_filter_passes(const struct op_symbol_filter *filter, struct op_profile *profile,
			     uint32_t function);

/* The error for when no function does. */
struct op_error *op_symbol_filter_too_strict(void);

/* Drops the counts and stacks whose own function does not pass, and lowers the columns' totals. */
OP_MUST_CHECK struct op_error *op_symbol_filter_apply(const struct op_symbol_filter *filter,
						      struct op_profile *profile);
