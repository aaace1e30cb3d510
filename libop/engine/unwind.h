/* Walks a copy of a user stack by rules. No frame comes from a scan for likely addresses: where
 * the rules give out, the stack ends, and says why. */
#pragma once

#include "libop/engine/rule.h"
#include "libop/engine/space.h"
#include "libop/store/session.h"

struct op_unwinding {
	const struct op_space *space;

	/* Sets *page to the rules around an offset of a mapping's code, or to NULL if they have
	 * been asked for and have not come. Code that can have none gets an empty page. */
	struct op_error *(*rules)(void *argument, const struct op_mapping *mapping, uint64_t offset,
				  const struct op_rule_page **page);
	void *argument;

	/* The result, as the user part of a call chain, markers included. */
	uint64_t *chain;
	uint32_t capacity;
	uint32_t length;
	enum op_stack_end end;
	bool pending;     /* it stopped for want of rules that have not come */
	uint64_t awaited; /* an address that they cover */
};

OP_MUST_CHECK struct op_error *op_unwind(const struct op_user_stack *stack,
					 struct op_unwinding *unwinding);
