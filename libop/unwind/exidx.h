/* 32-bit Arm's .ARM.exidx, as its exception handling ABI defines it. Any bytes are safe to pass. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/unwind/rule.h"

struct op_exidx {
	struct op_cursor index; /* .ARM.exidx */
	uint32_t index_vaddr;

	/* The bytes from an address on, for entries that are in .ARM.extab. */
	struct op_cursor (*bytes_at)(void *argument, uint64_t vaddr);
	void *argument;
};

/* The rule at an address, which holds until *end_vaddr. */
struct op_rule op_exidx_rule(const struct op_exidx *exidx, uint64_t vaddr, uint64_t *end_vaddr);

/* Sets OP_RULE_MARK_BYTES of marks for one page of code. `code` starts `lead` bytes before the
 * page, since a call may end where the page begins. */
void op_exidx_mark(struct op_cursor code, size_t lead, uint8_t *marks);
