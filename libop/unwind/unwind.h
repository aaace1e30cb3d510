/* Walks a copy of a user stack, from the sampled registers up, and gives its call chain.
 *
 * The caller fills in a struct op_unwinding with the process's mappings and a way to get their
 * rules (rule.h), and calls op_unwind(). Nothing here makes a system call, so it works as well on a
 * recording from another machine. No frame comes from a scan for likely addresses: where the rules
 * give out, the stack ends, and `end` says why. */
#pragma once

#include "libop/model/mapping.h"
#include "libop/model/session.h"
#include "libop/perf/record.h"
#include "libop/unwind/python.h"
#include "libop/unwind/rule.h"

/* A cache of instructions with no table at which a function is known to have its own frame record.
 * All zeroes is empty. */
struct op_framed_sites {
	struct op_framed_site {
		uint64_t pc;
		uint32_t frame_bytes; /* from the stack pointer to the record */
		uint32_t pid;
	} slots[4096];
};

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
	bool pending;          /* it stopped for want of rules that have not come */
	uint32_t needed_bytes; /* of the stack, for the frames that any copy could have held */
	uint64_t awaited;      /* an address whose rules are pending */

	/* Optional: the user addresses that the kernel found by frame pointers, from the pc on. The
	 * walk joins them at the first function that has a frame record; or, if the stack says
	 * that they are spare, only where its copy gives out. */
	const uint64_t *followed;
	uint32_t followed_length;
	bool followed_is_cut; /* at the depth limit */

	struct op_framed_sites *framed; /* optional */
	uint32_t pid;

	/* Optional. Until the process has been looked at, a stack that may be in a stub is pending.
	 */
	struct op_python_stubs stubs;
	bool stubs_unknown;
};

/* An address inside the call that a return address follows. Thumb sets the low bit of a return
 * address; anywhere else that bit is part of it. */
static inline uint64_t op_call_site(uint64_t return_address, bool may_be_thumb)
{
	return (may_be_thumb ? return_address & ~UINT64_C(1) : return_address) - 1;
}

OP_MUST_CHECK struct op_error *op_unwind(const struct op_user_stack *stack,
					 struct op_unwinding *unwinding);
