/* The union of copies of recordings: which spans to take, so that no flush counts twice and as few
 * as possible are left out. */
#pragma once

#include "libop/model/flush_ranges.h"

struct op_claim {
	struct op_flush_range range;
	uint32_t source; /* of equal choices, source 0 wins, and then the earlier claim */
	uint32_t span;
	bool taken;
};

struct op_claims {
	struct op_claim *items;
	size_t count;
	size_t capacity;
};

void op_claims_release(struct op_claims *claims);

/* Reorders the claims, and takes some of those that overlap nothing in `held`. Adds them to it. */
OP_MUST_CHECK struct op_error *op_claims_choose(struct op_claims *claims,
						struct op_flush_ranges *held);
