/* Following frame pointers, in code with no table and in the chain that the kernel made. */
#include "libop/unwind/expression.h"
#include "libop/unwind/walk.h"

/* A frame pointer further up than this is taken for some other value. */
enum {
	LARGEST_FRAME_BYTES = 1 << 20
};

/* Where the frame record is, if the frame pointer is in use as one. */
static uint64_t record_of(const struct op_walk *walk, const struct op_walk_frame *frame)
{
	return frame->registers[OP_USER_FP] + (uint64_t)walk->layout->record.fp_offset;
}

static struct op_rule frame_pointer_rule(const struct op_walk *walk)
{
	struct op_rule rule = op_rule_of_leaf((uint8_t)walk->word_bytes);
	rule.base = OP_USER_FP;
	rule.fp_at = (int16_t)(2 * rule.return_at);
	rule.cfa_offset = walk->layout->record.fp_offset - rule.fp_at;
	return rule;
}

/* A JIT compiler's code has no tables, and neither may the stubs that its runtime is built with. */
static bool has_generated_code(const struct op_space *space)
{
	OP_VEC_EACH(mapping, &space->mappings)
		if (!mapping->code)
			return true;
	return false;
}

static bool is_on_stack_above(uint64_t value, uint64_t address)
{
	return value >= address && value - address <= LARGEST_FRAME_BYTES;
}

/* Whether a word of a frame that points to code is plainly not that frame's return address. Frames
 * hold pointers to functions, and what earlier calls have left behind. */
static bool is_left_over(struct op_walk *walk, const struct op_walk_frame *frame, uint64_t at)
{
	const uint64_t fp = frame->registers[OP_USER_FP];
	const unsigned alignment = walk->layout->call_alignment;
	if (op_walk_load(walk, at) == frame->registers[OP_USER_PC])
		return true;
	/* A function that calls others was itself called with the stack aligned. */
	if (!frame->interrupted && alignment &&
	    (record_of(walk, frame) - at) % alignment != walk->word_bytes)
		return true;
	/* It is half of a record that names another frame pointer, well inside the frame. */
	if (at - frame->registers[OP_USER_SP] < 2 * (uint64_t)walk->word_bytes)
		return false;
	const uint64_t below = op_walk_load(walk, at - walk->word_bytes);
	return below > at && below < fp;
}

/* Whether the frame pointer is that of a function with no table. If the function has made no frame
 * record, or is in its prologue or epilogue, the pointer is still some caller's, and following it
 * would skip a frame. The function's return address then lies below that record, or in the link
 * register, so whatever may be one is reason to stop. If one sample has no such word, the
 * instruction is remembered as having its own record. */
static bool has_own_frame_record(struct op_walk *walk, const struct op_walk_frame *frame,
				 const struct op_walk_location *where)
{
	const uint64_t sp = frame->registers[OP_USER_SP];
	const uint64_t fp = frame->registers[OP_USER_FP];
	if (!is_on_stack_above(fp, sp))
		return false;
	if (fp > sp && fp - sp == op_walk_prologue_bytes(where))
		return true;
	const struct op_framed_site site = { frame->registers[OP_USER_PC], (uint32_t)(fp - sp),
					     walk->unwinding->pid };
	struct op_framed_sites *sites = walk->unwinding->framed;
	struct op_framed_site *known =
		sites ? &sites->slots[op_table_hash(&site, sizeof site) % OP_COUNT_OF(sites->slots)]
		      : NULL;
	if (known && !memcmp(known, &site, sizeof site))
		return true;

	walk->outside_copy = false;
	const uint64_t record = record_of(walk, frame);
	for (uint64_t at = sp; at < record && !walk->outside_copy; at += walk->word_bytes)
		if (op_walk_points_to_code(walk, op_walk_load(walk, at)) &&
		    !is_left_over(walk, frame, at))
			return false;
	const uint64_t lr = frame->registers[OP_USER_LR];
	if (!walk->layout->pushed_bytes && frame->interrupted && op_walk_points_to_code(walk, lr) &&
	    ((lr ^ op_walk_load(walk, record + walk->word_bytes)) & walk->address_mask))
		return false;
	if (known && !walk->outside_copy)
		*known = site;
	return true;
}

static bool saves_frame_record(const struct op_walk *walk, const struct op_rule *rule)
{
	return (rule->kind == OP_RULE_FRAME || rule->kind == OP_RULE_SWITCHED) &&
	       rule->fp_at != OP_RULE_KEPT &&
	       rule->return_at == rule->fp_at + (int)walk->word_bytes;
}

/* Whether, by the table, the frame pointer points at this function's frame record. */
static bool is_at_frame_record(const struct op_walk *walk, const struct op_walk_frame *frame,
			       const struct op_rule *rule)
{
	if (rule->base >= OP_USER_REGISTERS)
		return false;
	const uint64_t record =
		frame->registers[rule->base] + (uint64_t)((int64_t)rule->cfa_offset + rule->fp_at);
	return saves_frame_record(walk, rule) && record == record_of(walk, frame);
}

enum op_stack_end op_walk_step_by_frame_pointer(struct op_walk *walk, struct op_walk_frame *frame,
						const struct op_walk_location *where)
{
	if (!has_generated_code(walk->unwinding->space) ||
	    !is_on_stack_above(frame->registers[OP_USER_FP], frame->registers[OP_USER_SP]))
		return op_walk_why_no_rule(where);
	const struct op_rule rule = frame_pointer_rule(walk);
	struct op_walk_frame caller = *frame;
	const enum op_stack_end end = op_walk_try_rule(walk, &caller, &rule);
	if (end == OP_STACK_UNCHECKED
		    ? !op_walk_points_to_code(walk, caller.registers[OP_USER_PC] - 1)
		    : end != OP_STACK_COPY_EXHAUSTED)
		return op_walk_why_no_rule(where);
	const bool own = has_own_frame_record(walk, frame, where);
	*frame = caller;
	frame->sp_is_wrong = walk->layout->record.floats;
	return own ? end : OP_STACK_BAD_FRAME;
}

/* Where the record may lie anywhere in the frame, a large frame needs expressions. */
static bool says_nothing_of_record(const struct op_walk *walk, const struct op_rule *rule)
{
	return rule->kind == OP_RULE_TOO_LARGE || rule->kind == OP_RULE_UNUSABLE ||
	       (rule->kind == OP_RULE_COMPUTED && walk->layout->record.floats);
}

/* At a call, with no registers to go by. Where the record may lie anywhere in the frame, the
 * tables hang on the stack pointer whether there is one or not. */
static bool may_have_frame_record(const struct op_walk *walk, const struct op_rule *rule)
{
	if (says_nothing_of_record(walk, rule))
		return !walk->stack->chain_is_spare;
	return rule->kind == OP_RULE_REALIGNED ||
	       (saves_frame_record(walk, rule) &&
		(rule->base == OP_USER_FP || rule->is_go_frame || walk->layout->record.floats));
}

/* Adds the function that the chain skips after a switch of stacks with no frame record (go.h). */
static bool add_skipped_callee(struct op_walk *walk, const struct op_walk_location *where,
			       uint64_t return_address)
{
	const struct op_rule *rule = op_walk_rule_of(where);
	if (!rule)
		return false;
	struct op_cursor constant =
		op_details_find(op_rule_page_details(where->page, rule), OP_COLUMN_CALLEE);
	op_cursor_u8(&constant);
	const uint64_t distance = (uint64_t)op_cursor_signed_varint(&constant);
	if (!constant.failed)
		walk->unwinding->chain[walk->unwinding->length++] = return_address + distance;
	return !constant.failed;
}

/* Takes the rest of the stack from the kernel's chain, as far as each function keeps a frame
 * record. After one that does not, the chain has skipped a caller. The entry at `first` came from
 * the record at `fp`. */
static enum op_stack_end join_at(struct op_walk *walk, uint32_t first, uint64_t fp, bool skips)
{
	struct op_unwinding *unwinding = walk->unwinding;
	struct op_walk_frame frame = { .registers[OP_USER_FP] = fp };
	bool in_copy = true;
	walk->joined = true;
	for (uint32_t i = first; i < unwinding->followed_length; i++) {
		if (unwinding->capacity - unwinding->length < 1U + skips)
			return OP_STACK_DEPTH_LIMIT;
		const struct op_walk_location where =
			op_walk_look_up(walk, op_walk_call_site(walk, unwinding->followed[i]));
		if (skips && !add_skipped_callee(walk, &where, unwinding->followed[i]))
			return OP_STACK_BAD_FRAME;
		unwinding->chain[unwinding->length++] = unwinding->followed[i];
		const struct op_rule *rule = op_walk_rule_of(&where);
		if (unwinding->pending || !where.mapping)
			return OP_STACK_UNCHECKED;

		walk->outside_copy = false;
		frame.registers[OP_USER_PC] = unwinding->followed[i];
		frame.registers[OP_USER_SP] =
			record_of(walk, &frame) + 2 * (uint64_t)walk->word_bytes;
		frame.registers[OP_USER_FP] = op_walk_load(walk, record_of(walk, &frame));
		in_copy &= !walk->outside_copy;
		skips = rule && rule->kind == OP_RULE_SWITCHED && !rule->is_go_frame;
		if (!rule && (in_copy ? has_own_frame_record(walk, &frame, &where)
				      : !walk->stack->chain_is_spare))
			continue;
		if (rule && (skips || may_have_frame_record(walk, rule)))
			continue;
		if (rule && rule->kind == OP_RULE_OUTERMOST)
			return OP_STACK_COMPLETE;
		if (i + 1 < unwinding->followed_length)
			return OP_STACK_BAD_FRAME;
	}
	return unwinding->followed_is_cut ? OP_STACK_DEPTH_LIMIT : OP_STACK_UNCHECKED;
}

enum op_stack_end op_walk_join_kernel_chain(struct op_walk *walk)
{
	return join_at(walk, 1, walk->stack->registers[OP_USER_FP], false);
}

/* Joins the chain at the record that a frame's frame pointer points to, if the kernel came by that.
 * Gives `otherwise` unless the stack is then whole or has met the depth limit. */
static enum op_stack_end join_at_frame(struct op_walk *walk, const struct op_walk_frame *frame,
				       bool skips, enum op_stack_end otherwise)
{
	struct op_walk_frame link = { .registers[OP_USER_FP] = walk->stack->registers[OP_USER_FP] };
	walk->outside_copy = false;
	for (uint32_t i = 1; i < walk->unwinding->followed_length && !walk->outside_copy; i++) {
		if (link.registers[OP_USER_FP] == frame->registers[OP_USER_FP]) {
			const enum op_stack_end end =
				join_at(walk, i, link.registers[OP_USER_FP], skips);
			return end == OP_STACK_COMPLETE || end == OP_STACK_DEPTH_LIMIT ? end
										       : otherwise;
		}
		link.registers[OP_USER_FP] = op_walk_load(walk, record_of(walk, &link));
	}
	return otherwise;
}

enum op_stack_end op_walk_leave_copy(struct op_walk *walk, const struct op_walk_frame *frame,
				     const struct op_rule *rule)
{
	if (!walk->stack->chain_is_spare || !is_at_frame_record(walk, frame, rule))
		return OP_STACK_COPY_EXHAUSTED;
	const enum op_stack_end end = join_at_frame(walk, frame, false, OP_STACK_COPY_EXHAUSTED);
	if (end != OP_STACK_COPY_EXHAUSTED)
		walk->unwinding->needed_bytes = 0; /* a larger copy would give no more */
	return end;
}

/* Once such a function has called another, its frame pointer can be relied on, and its stack
 * pointer cannot. */
enum op_stack_end op_walk_step_switched(struct op_walk *walk, struct op_walk_frame *frame,
					const struct op_rule *rule)
{
	if (is_at_frame_record(walk, frame, rule) &&
	    op_walk_try_rule(walk, frame, rule) == OP_STACK_UNCHECKED)
		return OP_STACK_UNCHECKED;
	if (frame->interrupted)
		return OP_STACK_BAD_FRAME;
	const struct op_rule by_record = frame_pointer_rule(walk);
	const uint32_t needed_bytes = walk->unwinding->needed_bytes;
	if (rule->is_go_frame && frame->registers[OP_USER_FP] >= frame->registers[OP_USER_SP] &&
	    op_walk_try_rule(walk, frame, &by_record) == OP_STACK_UNCHECKED)
		return OP_STACK_UNCHECKED;
	walk->unwinding->needed_bytes = needed_bytes;
	return join_at_frame(walk, frame, !rule->is_go_frame, OP_STACK_BAD_FRAME);
}

bool op_walk_meets_kernel_chain(struct op_walk *walk, const struct op_walk_frame *frame,
				const struct op_walk_location *where)
{
	const struct op_rule *own = op_walk_rule_of(where);
	if (walk->unwinding->followed_length < 2 || walk->stack->chain_is_spare ||
	    frame->registers[OP_USER_FP] != walk->stack->registers[OP_USER_FP])
		return false;
	if (!own || says_nothing_of_record(walk, own))
		return has_own_frame_record(walk, frame, where);
	return own->kind == OP_RULE_REALIGNED || is_at_frame_record(walk, frame, own);
}

bool op_walk_place_frame(const struct op_walk *walk, struct op_walk_frame *frame,
			 const struct op_rule *rule)
{
	frame->sp_is_wrong = false;
	if (rule->base != OP_USER_SP)
		return true;
	frame->registers[OP_USER_SP] =
		record_of(walk, frame) - (uint64_t)((int64_t)rule->cfa_offset + rule->fp_at);
	return saves_frame_record(walk, rule);
}
