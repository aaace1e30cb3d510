/* Some units trace instructions before it is known that they will complete, and later commit or
 * cancel them. This holds elements back until then. Counts are of P0 elements. */
#pragma once

#include "libop/base/vec.h"
#include "pp/import/trace/packets/element.h"

struct op_speculation {
	/* Set these; the rest starts as zeroes. */
	uint32_t most; /* TRCIDR8: any beyond this many are committed */
	op_element_fn *take;
	void *argument;

	OP_VEC(struct op_element) held; /* one atom each; the first is a P0 element */
	uint32_t depth;
};

void op_speculation_release(struct op_speculation *speculation);

/* The slow half of op_speculation_add(). */
OP_MUST_CHECK struct op_error *op_speculation_hold(struct op_speculation *speculation,
						   const struct op_element *element);

static inline OP_MUST_CHECK struct op_error *op_speculation_add(struct op_speculation *speculation,
								const struct op_element *element)
{
	return speculation->most ? op_speculation_hold(speculation, element)
				 : speculation->take(speculation->argument, element);
}

OP_MUST_CHECK struct op_error *op_speculation_commit(struct op_speculation *speculation,
						     uint32_t count);
void op_speculation_cancel(struct op_speculation *speculation, uint32_t count);

/* The newest atom went the other way. */
void op_speculation_reverse(struct op_speculation *speculation);
