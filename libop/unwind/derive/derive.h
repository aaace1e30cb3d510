/* Derives unwind rules from code that has no tables, and needs no symbols.
 *
 * The code is swept from a function start before the wanted address. At each instruction that
 * nothing has reached yet, the sweep assumes a state: that of a function's entry, or that of the
 * body of the function before, as for a case of a switch. It follows the code from there (flow.h),
 * and keeps the result only if there is a second witness, such as a return that finds its address
 * where the prologue put it. Any bytes are safe to pass, and time and memory are bounded. */
#pragma once

#include "libop/unwind/derive/flow.h"

/* Fill in the first group of `map`; the rest starts as zeroes. */
struct op_deriver {
	struct op_flow_map map;
	OP_VEC(struct op_flow_function) functions;
	uint32_t swept_start, swept_end;
	uint16_t latest;    /* the function that the sweep last passed, plus one; or 0 */
	bool is_contiguous; /* the sweep has passed nothing unexplained since then */
	bool is_in_step;    /* it is known to be at the start of an instruction */
};

void op_deriver_release(struct op_deriver *deriver);

/* The rule at an address, or OP_RULE_NONE. It holds until *end_vaddr, which is never past the start
 * of a call. Rising addresses are quickest. `starts_gap` says that a table covers the code just
 * before, so that no function starts earlier. */
struct op_rule op_derive_rule(struct op_deriver *deriver, uint64_t vaddr, bool starts_gap,
			      uint64_t *end_vaddr);

/* For an address that has just been given no rule. Steps over the padding there, and gives the
 * start of its last instruction before limit_vaddr; or the address itself. */
uint64_t op_derive_skip_padding(struct op_deriver *deriver, uint64_t vaddr, uint64_t limit_vaddr);
