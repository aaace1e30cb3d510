/* Rules for Go's functions, from the runtime's own table of frame sizes. That survives stripping,
 * and is right in leaves and prologues, where a frame pointer is not.
 *
 * A few functions of the runtime move to another stack, which the sample has no copy of. They get
 * OP_RULE_SWITCHED, and the walk goes on by the kernel's chain of frame pointers. Before Go 1.21
 * two of those make no frame record, so the chain skips the function that called them. Each call to
 * such a function therefore has a detail, OP_COLUMN_CALLEE: the distance from the call's return
 * address to the one that was skipped. */
#pragma once

#include "libop/arch/arch.h"
#include "libop/base/buffer.h"
#include "libop/elf/go_table.h"

struct op_go_rules {
	struct op_go_table *table; /* owned; NULL if the file is not Go */
	const struct op_arch *arch;
	const struct op_frame_code *code;
	uint64_t frameless[2]; /* where those two start, or 0 */
	bool sought_frameless;
};

/* The rule at an address, which holds until *end_vaddr, and the entries of its details. False if Go
 * did not compile that code; or, with *end_vaddr set, if it is the return from a signal. */
bool op_go_rule(struct op_go_rules *go, uint64_t vaddr, struct op_rule *rule, uint64_t *end_vaddr,
		struct op_buffer *details);
