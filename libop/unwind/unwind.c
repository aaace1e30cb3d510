#include "libop/unwind/unwind.h"

#include "libop/unwind/walk.h"

/* The copy is not in the CPU's cache, and each load waits for the one before, so its start is
 * prefetched. Most stacks end within this. */
enum {
	PREFETCH_BYTES = 2048,
	CACHE_LINE_BYTES = 64
};

/* The latest frame returns to a function's first instruction, and no call comes before it. */
static void mark_as_exact(struct op_walk *walk, uint64_t pc)
{
	struct op_unwinding *unwinding = walk->unwinding;
	unwinding->chain[unwinding->length - 1] = OP_CHAIN_USER;
	unwinding->chain[unwinding->length++] = op_walk_call_site(walk, pc) + 1;
}

/* Moves to the caller and returns OP_STACK_UNCHECKED, or says why the stack ends. */
static enum op_stack_end step(struct op_walk *walk, struct op_walk_frame *frame)
{
	struct op_unwinding *unwinding = walk->unwinding;
	const uint64_t pc = frame->registers[OP_USER_PC];
	if (frame->is_planted) {
		mark_as_exact(walk, pc);
		return OP_STACK_COMPLETE;
	}
	const struct op_walk_location where =
		op_walk_look_up(walk, frame->interrupted ? pc : op_walk_call_site(walk, pc));
	if (unwinding->pending)
		return OP_STACK_RULES_LATE;

	if (where.mapping && op_python_may_hold_stubs(where.mapping)) {
		if (unwinding->stubs.stride) {
			const struct op_rule rule = op_python_stub_rule(
				unwinding->stubs, pc - where.mapping->start, frame->interrupted);
			return op_walk_try_rule(walk, frame, &rule);
		}
		unwinding->pending = unwinding->stubs_unknown;
		unwinding->awaited = pc - !frame->interrupted;
		if (unwinding->pending)
			return OP_STACK_RULES_LATE;
	}

	const struct op_rule *own = op_walk_rule_of(&where);
	walk->page = where.page;
	if (own && own->kind == OP_RULE_SIGNAL && !frame->interrupted)
		mark_as_exact(walk, pc);
	if (op_walk_meets_kernel_chain(walk, frame, &where))
		return op_walk_join_kernel_chain(walk);
	if (own && own->kind == OP_RULE_OUTERMOST)
		return OP_STACK_COMPLETE;
	if (own && own->kind == OP_RULE_TOO_LARGE)
		return OP_STACK_COPY_EXHAUSTED;
	if (own && own->kind == OP_RULE_UNUSABLE)
		return OP_STACK_BAD_FRAME;
	if (walk->layout->has_exidx)
		return op_walk_step_inexact(walk, frame, &where);
	if (!own)
		return op_walk_step_by_frame_pointer(walk, frame, &where);
	if (frame->sp_is_wrong && !op_walk_place_frame(walk, frame, own))
		return OP_STACK_BAD_FRAME;
	if (own->kind == OP_RULE_SWITCHED)
		return op_walk_step_switched(walk, frame, own);
	const enum op_stack_end end = op_walk_try_rule(walk, frame, own);
	return end == OP_STACK_COPY_EXHAUSTED ? op_walk_leave_copy(walk, frame, own) : end;
}

/* Pointer authentication signs a return address in the bits above the address space, whose size
 * is not stated. The stack and the libraries lie near its top. */
static uint64_t address_mask(const struct op_user_stack *stack, const struct op_space *space)
{
	const unsigned least_bits = stack->arch->frames.least_address_bits;
	if (!least_bits)
		return UINT64_MAX;
	uint64_t highest = stack->registers[OP_USER_SP] | UINT64_C(1) << (least_bits - 1);
	if (space->mappings.count)
		highest |= space->mappings.items[space->mappings.count - 1].start;
	return UINT64_MAX >> __builtin_clzll(highest);
}

#define GUESSED_BYTES 8192

/* Asks for the rules of whatever looks like a return address further up, so that they come together
 * and not a frame at a time. These guesses never become frames. Most are stale, which
 * costs too much on 32-bit Arm, where rules are mostly derived from code. */
static void request_likely_rules(struct op_walk *walk, uint64_t sp)
{
	const uint64_t awaited = walk->unwinding->awaited;
	const uint64_t bytes = walk->layout->has_exidx ? 0 : GUESSED_BYTES;
	walk->outside_copy = false;
	for (uint64_t at = sp; !walk->outside_copy && at - sp < bytes; at += walk->word_bytes)
		op_walk_look_up(walk, op_walk_load(walk, at) & walk->address_mask);
	walk->unwinding->awaited = awaited;
}

/* Gives the last frame that it reached. */
static struct op_walk_frame walk_up(struct op_walk *walk)
{
	struct op_unwinding *unwinding = walk->unwinding;
	struct op_walk_frame frame = { .interrupted = true };
	memcpy(frame.registers, walk->stack->registers, sizeof frame.registers);
	unwinding->length = unwinding->needed_bytes = walk->sure_length = 0;
	unwinding->end = OP_STACK_UNCHECKED;
	unwinding->pending = walk->joined = false;
	while (unwinding->end == OP_STACK_UNCHECKED && !unwinding->pending && !walk->joined) {
		if (unwinding->capacity - unwinding->length < 3) { /* with up to two markers */
			unwinding->end = OP_STACK_DEPTH_LIMIT;
			break;
		}
		if (frame.interrupted)
			unwinding->chain[unwinding->length++] = OP_CHAIN_USER;
		unwinding->chain[unwinding->length++] = frame.registers[OP_USER_PC];
		unwinding->end = step(walk, &frame);
	}
	return frame;
}

struct op_error *op_unwind(const struct op_user_stack *stack, struct op_unwinding *unwinding)
{
	struct op_walk walk = {
		.stack = stack,
		.unwinding = unwinding,
		.layout = &stack->arch->frames,
		.word_bytes = stack->arch->word_bytes,
		.address_mask = address_mask(stack, unwinding->space),
		.general = &stack->general,
	};
	for (uint32_t at = 0; at < OP_MIN(stack->size, PREFETCH_BYTES); at += CACHE_LINE_BYTES)
		op_prefetch(stack->bytes + at);
	struct op_walk_frame frame = walk_up(&walk);
	if (walk.wants_general && !unwinding->pending) {
		walk.restored = stack->general;
		walk.general = &walk.restored;
		walk.follows_general = true;
		frame = walk_up(&walk);
	}
	if (unwinding->end == OP_STACK_BAD_FRAME && walk.sure_length)
		unwinding->length = OP_MIN(unwinding->length, walk.sure_length);
	/* With the kernel's chain, only the top of the stack is copied, to reach the first frame
	 * record. Running out of that means that none was found. */
	if (unwinding->end == OP_STACK_COPY_EXHAUSTED && unwinding->followed_length &&
	    !stack->chain_is_spare)
		unwinding->end = OP_STACK_BAD_FRAME;
	if (unwinding->pending) {
		unwinding->end = OP_STACK_RULES_LATE;
		request_likely_rules(&walk, frame.registers[OP_USER_SP]);
	}
	return walk.error;
}
