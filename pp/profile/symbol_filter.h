/* --include-symbols and --exclude-symbols. */
#pragma once

#include "pp/profile/functions.h"

/* A function passes if it is in `include`, or that is empty, and is not in `exclude`. A name
 * matches as mangled or as shown. All zeroes passes everything. */
struct op_symbol_filter {
	struct op_strings include;
	struct op_strings exclude;
};

void op_symbol_filter_release(struct op_symbol_filter *filter);

static inline bool op_symbol_filter_is_set(const struct op_symbol_filter *filter)
{
	return filter->include.count || filter->exclude.count;
}

bool op_symbol_filter_passes(const struct op_symbol_filter *filter, struct op_profile *profile,
			     uint32_t function);

/* The error for when no function does. */
struct op_error *op_symbol_filter_too_strict(void);

/* Drops the counts and stacks whose own function does not pass, and lowers the columns' totals. */
OP_MUST_CHECK struct op_error *op_symbol_filter_apply(const struct op_symbol_filter *filter,
						      struct op_profile *profile);
