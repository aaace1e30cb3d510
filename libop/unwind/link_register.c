/* Stepping where tables are often absent, and are right only at calls, as on 32-bit Arm. An
 * interrupted function's caller may then be known from the link register. */
#include "libop/unwind/walk.h"

/* How far up a frame of unknown size is examined. */
enum {
	EXAMINED_BYTES = 1024
};

static bool is_same_rule(struct op_rule a, struct op_rule b)
{
	a.start = b.start;
	if (a.has_details && b.has_details) /* each page numbers its own */
		a.details_at = b.details_at;
	return !memcmp(&a, &b, sizeof a);
}

/* Once a function has made a call, the link register points back into that function. It is the
 * return address only if it leads to code that is plainly another function's. */
static bool link_register_leaves(struct op_walk *walk, const struct op_walk_frame *frame,
				 const struct op_walk_location *here)
{
	const struct op_walk_location there =
		op_walk_look_up(walk, op_walk_call_site(walk, frame->registers[OP_USER_LR]));
	const struct op_rule *own = op_walk_rule_of(here);
	const struct op_rule *other = op_walk_rule_of(&there);
	return there.mapping != here->mapping ||
	       (own && other ? !is_same_rule(*own, *other) : own != other);
}

/* If the function has pushed the link register, the stack pointer is not its caller's. */
static bool has_pushed_link_register(struct op_walk *walk, const struct op_walk_frame *frame)
{
	walk->outside_copy = false;
	for (unsigned at = 0; at < EXAMINED_BYTES && !walk->outside_copy; at += walk->word_bytes)
		if (op_walk_load(walk, frame->registers[OP_USER_SP] + at) ==
		    frame->registers[OP_USER_LR])
			return true;
	return false;
}

/* On 32-bit Arm, the C library's start_thread() has no table. A stack is whole if the only return
 * address left on it leads to the start of the thread or of the process. */
static bool only_root_is_left(struct op_walk *walk, const struct op_walk_frame *frame)
{
	walk->outside_copy = false;
	for (unsigned at = 0; at < EXAMINED_BYTES && !walk->outside_copy; at += walk->word_bytes) {
		const uint64_t value = op_walk_load(walk, frame->registers[OP_USER_SP] + at);
		const struct op_walk_location where = op_walk_look_up(walk, value);
		if (!where.mapping || !op_walk_points_to_code(walk, value) ||
		    (where.page && where.page->marks.size && !op_walk_follows_call(&where)))
			continue;
		const struct op_rule *rule = op_walk_rule_of(&where);
		return rule && rule->kind == OP_RULE_OUTERMOST;
	}
	return false;
}

/* For an interrupted function whose table is absent, or wrong at this instruction. True if the link
 * register gave its caller. */
static bool step_by_link_register(struct op_walk *walk, struct op_walk_frame *frame,
				  const struct op_walk_location *where)
{
	if (!link_register_leaves(walk, frame, where) || walk->unwinding->pending)
		return false;
	const bool pushed = has_pushed_link_register(walk, frame);
	const struct op_rule leaf = op_rule_of_leaf(0);
	if (op_walk_try_rule(walk, frame, &leaf) != OP_STACK_UNCHECKED)
		return false;
	frame->sp_is_wrong = pushed;
	if (!walk->sure_length)
		walk->sure_length = walk->unwinding->length + 1;
	return true;
}

enum op_stack_end op_walk_step_inexact(struct op_walk *walk, struct op_walk_frame *frame,
				       const struct op_walk_location *where)
{
	const struct op_rule *own = op_walk_rule_of(where);
	if (frame->sp_is_wrong)
		return own ? OP_STACK_BAD_FRAME : op_walk_why_no_rule(where);
	const enum op_stack_end end =
		own ? op_walk_try_rule(walk, frame, own) : op_walk_why_no_rule(where);
	if (end == OP_STACK_UNCHECKED || walk->unwinding->pending)
		return end;
	if (!frame->interrupted)
		return !own && only_root_is_left(walk, frame) ? OP_STACK_COMPLETE : end;
	if (step_by_link_register(walk, frame, where))
		return OP_STACK_UNCHECKED;
	return end == OP_STACK_COMPLETE ? OP_STACK_BAD_FRAME : end; /* any slot may hold a zero */
}
