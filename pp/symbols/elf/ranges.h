/* A list of address ranges that may nest, such as symbols, compilation units or inlined calls,
 * which finds the innermost range at an address. */
#pragma once

#include <stdint.h>

#include "libop/base/vec.h"

struct op_range {
	uint64_t low;
	uint64_t end;
	uint32_t item;      /* the caller's */
	uint32_t enclosing; /* the position, plus one, of the last range still open at `low` */
};

/* All zeroes is an empty list. Push ranges, the outer before the inner, then index them. */
struct op_ranges {
	struct op_range *items;
	size_t count;
	size_t capacity;
};

void op_ranges_release(struct op_ranges *ranges);

/* Sorts by `low`, keeping the order of equals, and links each range to the one around it. */
OP_MUST_CHECK struct op_error *op_ranges_index(struct op_ranges *ranges);

/* The innermost range that holds the address, or NULL. Lowers *end, if `end` is not NULL, to
 * where the answer changes. */
const struct op_range *op_ranges_find(const struct op_ranges *ranges, uint64_t address,
				      uint64_t *end);
