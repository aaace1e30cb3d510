/* A folded stack ends in a range of offsets instead of one offset (see struct op_stack). Where the
 * range lies in one function, this puts that function's frame in its place, so that tools need not
 * know about ranges. */
#include <inttypes.h>

#include "pp/profile/load/steps.h"

/* How far into a function to look for a place at which nothing is inlined. */
enum {
	MOST_PROLOGUE_BYTES = 64
};

/* If all of a range is in one function, moves the frame to an offset that stands for just that
 * function. Otherwise sets its offset to OP_OFFSET_OTHER. */
static struct op_error *name_range(struct op_profile *profile, struct op_frame_key *frame,
				   uint32_t reach)
{
	const uint64_t first = frame->offset;
	frame->offset = OP_OFFSET_OTHER;
	uint32_t function = 0;
	uint32_t last = 0;
	OP_TRY(op_profile_function_at(profile, frame->image, first, &function));
	OP_TRY(op_profile_function_at(profile, frame->image, first + reach - 1, &last));
	const struct op_symbol *symbol = op_profile_function(profile, function)->symbol;
	struct op_binary *binary = NULL;
	uint64_t vaddr = 0;
	OP_TRY(op_profile_binary(profile, frame->image, &binary));
	size_t symbols = 0;
	op_binary_symbols(binary, &symbols);
	if (!symbols) /* the image is then one function */
		frame->offset = first;
	if (function != last || !symbol || !op_binary_vaddr(binary, first, &vaddr))
		return NULL;

	const uint64_t entry = first - (vaddr - symbol->vaddr);
	OP_LOCAL(op_ids) chain = { 0 };
	for (uint64_t at = entry; at - entry < OP_MIN(symbol->size, MOST_PROLOGUE_BYTES); at++) {
		OP_TRY(op_profile_functions_at(profile, frame->image, at, true, &chain));
		if (chain.count == 1 && chain.items[0] == function) {
			frame->offset = at;
			break;
		}
	}
	return NULL;
}

static struct op_error *name_folded_end(struct op_profile *profile, struct op_stack *stack)
{
	struct op_session *session = op_profile_session(profile);
	const uint32_t innermost = op_stack_innermost_code(session, stack);
	if (stack->key.reach <= 1 || innermost == OP_NONE)
		return NULL;
	struct op_frame_key leaf = session->frames.items[stack->key.leaf].key;
	struct op_frame_key range = session->frames.items[innermost].key;
	OP_TRY(name_range(profile, &range, stack->key.reach));
	if (innermost == stack->key.leaf)
		return op_session_add_frame(session, &range, &stack->key.leaf);
	leaf.parent = range.parent;
	if (range.offset != OP_OFFSET_OTHER)
		OP_TRY(op_session_add_frame(session, &range, &leaf.parent));
	return op_session_add_frame(session, &leaf, &stack->key.leaf);
}

struct op_error *op_load_name_folded_stacks(struct op_profile *profile)
{
	struct op_session *session = op_profile_session(profile);
	bool any = false;
	OP_VEC_EACH(stack, &session->stacks)
		any |= op_stack_is_folded(stack);
	if (!any)
		return NULL;

	OP_LOCAL(op_session) named = { 0 };
	uint64_t all = 0;
	uint64_t cut = 0;
	OP_VEC_EACH(old, &session->stacks) {
		struct op_stack stack = *old;
		OP_TRY(name_folded_end(profile, &stack));
		all += stack.tally.samples;
		if (op_stack_is_folded(&stack) &&
		    session->frames.items[stack.key.leaf].key.offset == OP_OFFSET_OTHER)
			cut += stack.tally.samples;
		stack.key.reach = 0;
		OP_TRY(op_session_add_stack(&named, &stack));
	}
	OP_SWAP(session->stacks, named.stacks);
	op_profile_update(profile);
	if (!cut)
		return NULL;
	return op_profile_warn(
		profile,
		"warning: the inner calls of %" PRIu64
		" stacks (%.1f%%) were folded into [other] " OP_FOR_THE_BUDGET
		". They count for their outer callers, and not for the functions inside [other].",
		cut, 100.0 * (double)cut / (double)all);
}
