/* One step of a walk: reading the copy of the stack, finding a rule, and applying it. */
#include "libop/unwind/walk.h"

#include "libop/unwind/registers.h"

uint64_t op_walk_load(struct op_walk *walk, uint64_t address)
{
	const struct op_user_stack *stack = walk->stack;
	struct op_cursor in = op_cursor_over(stack->bytes, stack->size, OP_HOST_BIG_ENDIAN);
	in.swap = stack->is_swapped;
	const uint64_t offset = address - stack->registers[OP_USER_SP];
	walk->latest_offset = offset;
	op_cursor_take(&in, offset);
	const uint64_t value = walk->word_bytes == 8 ? op_cursor_u64(&in) : op_cursor_u32(&in);
	walk->outside_copy |= in.failed;
	return value;
}

/* In an epilogue the tables still give the slot of a register that has been popped, and the slot
 * lies below the stack pointer. */
static void restore(struct op_walk *walk, const struct op_walk_frame *frame, uint64_t from,
		    int16_t at, uint64_t *value)
{
	const uint64_t address = from + (uint64_t)(int64_t)at;
	if (at != OP_RULE_KEPT && address >= frame->registers[OP_USER_SP])
		*value = op_walk_load(walk, address);
}

/* False if the rule needs a value that is not known. */
static bool apply(struct op_walk *walk, const struct op_walk_frame *frame,
		  const struct op_rule *rule, struct op_walk_frame *caller)
{
	uint64_t base;
	if (rule->base < OP_USER_REGISTERS)
		base = frame->registers[rule->base];
	else if (!op_walk_column(walk, frame, rule->base - (unsigned)OP_USER_REGISTERS, &base))
		return false;
	uint64_t cfa = base + (uint64_t)(int64_t)rule->cfa_offset;
	const bool computed = rule->kind == OP_RULE_COMPUTED;
	if (computed &&
	    !op_walk_compute_cfa(walk, frame, op_rule_page_details(walk->page, rule), &cfa))
		return false;
	if (rule->kind == OP_RULE_X86_PLT && frame->registers[OP_USER_PC] % 16 >= 11)
		cfa += walk->word_bytes;
	const bool signal = rule->kind == OP_RULE_SIGNAL;
	const bool loaded = signal || rule->kind == OP_RULE_REALIGNED;
	if (loaded)
		cfa = op_walk_load(walk, cfa);
	if (rule->kind == OP_RULE_SPILLED)
		cfa = op_walk_load(walk, cfa) + (uint64_t)(int64_t)rule->addend;

	uint64_t *registers = caller->registers;
	registers[OP_USER_PC] = frame->interrupted ? frame->registers[OP_USER_LR] : UINT64_MAX;
	restore(walk, frame, signal ? base : cfa, rule->return_at, &registers[OP_USER_PC]);
	restore(walk, frame, loaded ? base : cfa, rule->fp_at, &registers[OP_USER_FP]);
	restore(walk, frame, loaded ? base : cfa, rule->fp2_at, &registers[OP_USER_FP2]);
	if (signal) {
		registers[OP_USER_LR] = 0; /* the handler's is not the interrupted code's */
		if (!rule->has_details)
			restore(walk, frame, base, rule->lr_at, &registers[OP_USER_LR]);
	}
	registers[OP_USER_SP] = cfa;
	if (computed &&
	    !op_walk_compute_caller(walk, frame, op_rule_page_details(walk->page, rule), caller))
		return false;
	registers[OP_USER_PC] &= walk->address_mask;
	caller->interrupted = signal;
	return true;
}

/* Of any kind; or NULL. */
static const struct op_rule *rule_at(const struct op_walk_location *where)
{
	const struct op_rule_page *page = where->page;
	const size_t before =
		OP_COUNT_LEADING(at, page ? page->rules.count : 0,
				 page->rules.items[at].start <= where->offset % OP_RULE_PAGE_BYTES);
	return page && before ? &page->rules.items[before - 1] : NULL;
}

const struct op_rule *op_walk_rule_of(const struct op_walk_location *where)
{
	const struct op_rule *rule = rule_at(where);
	return rule && rule->kind != OP_RULE_NONE ? rule : NULL;
}

uint64_t op_walk_prologue_bytes(const struct op_walk_location *where)
{
	const struct op_rule *rule = rule_at(where);
	return rule && rule->kind == OP_RULE_NONE ? (uint64_t)rule->cfa_offset : 0;
}

uint64_t op_walk_call_site(const struct op_walk *walk, uint64_t return_address)
{
	return op_call_site(return_address, walk->stack->arch->has_thumb);
}

struct op_walk_location op_walk_look_up(struct op_walk *walk, uint64_t address)
{
	struct op_unwinding *unwinding = walk->unwinding;
	const struct op_walk_location last = walk->last;
	const bool near =
		last.mapping && address >= last.mapping->start && address < last.mapping->end;
	struct op_walk_location where = {
		.mapping = near ? last.mapping : op_space_find(unwinding->space, address)
	};
	if (!where.mapping || !where.mapping->code)
		return where;
	where.offset = address - where.mapping->start + where.mapping->offset;
	if (near && where.offset / OP_RULE_PAGE_BYTES == last.offset / OP_RULE_PAGE_BYTES)
		where.page = last.page;
	else if (!walk->error)
		walk->error = unwinding->rules(unwinding->argument, where.mapping, where.offset,
					       &where.page);
	if (!where.page || walk->error) {
		unwinding->pending = true;
		unwinding->awaited = address;
	}
	return walk->last = where;
}

bool op_walk_follows_call(const struct op_walk_location *where)
{
	const size_t bit = where->offset % OP_RULE_PAGE_BYTES;
	return where->page && where->page->marks.size &&
	       (where->page->marks.bytes[bit / 8] >> bit % 8 & 1);
}

/* The stack pointer rises, but for a leaf that keeps its return address in a register, and a signal
 * handler, which may have a stack of its own. */
static bool is_believable(struct op_walk *walk, const struct op_walk_frame *frame,
			  const struct op_walk_frame *caller, bool must_follow_call,
			  struct op_walk_location *found)
{
	const uint64_t sp = frame->registers[OP_USER_SP];
	const uint64_t caller_sp = caller->registers[OP_USER_SP];
	if (walk->outside_copy ||
	    !(caller->interrupted || caller_sp > sp || (caller_sp == sp && frame->interrupted)))
		return false;
	struct op_walk_location where = op_walk_look_up(walk, caller->registers[OP_USER_PC]);
	*found = where;
	if (!where.mapping && !caller->interrupted) /* a call may end its mapping */
		where = op_walk_look_up(walk, caller->registers[OP_USER_PC] - 1);
	if (!must_follow_call || caller->interrupted || !where.page || !where.page->marks.size)
		return where.mapping;
	const struct op_rule *rule = op_walk_rule_of(&where);
	return op_walk_follows_call(&where) || (rule && rule->kind == OP_RULE_SIGNAL);
}

enum op_stack_end op_walk_why_no_rule(const struct op_walk_location *where)
{
	return where->page && where->page->unread ? OP_STACK_UNREAD : OP_STACK_NO_TABLES;
}

/* An executable stack is mapped like code, and every pointer to a local would pass for one. */
bool op_walk_points_to_code(const struct op_walk *walk, uint64_t value)
{
	const struct op_mapping *mapping =
		op_space_find(walk->unwinding->space, value & walk->address_mask);
	const uint64_t sp = walk->stack->registers[OP_USER_SP];
	return mapping && (mapping->code || sp < mapping->start || sp >= mapping->end);
}

/* A coroutine's first function returns to the start of another, which no call comes before. */
static bool is_planted(const struct op_walk *walk, const struct op_walk_location *where)
{
	if (!where->page || !where->page->marks.size || op_walk_follows_call(where))
		return false;
	const struct op_rule *rule = op_walk_rule_of(where);
	return rule && (rule->kind == OP_RULE_OUTERMOST ||
			(rule->kind == OP_RULE_FRAME && rule->base == OP_USER_SP &&
			 rule->cfa_offset == walk->layout->pushed_bytes));
}

enum op_stack_end op_walk_try_rule(struct op_walk *walk, struct op_walk_frame *frame,
				   const struct op_rule *rule)
{
	walk->outside_copy = false;
	struct op_walk_frame caller = *frame;
	const bool applied = apply(walk, frame, rule, &caller);
	if (walk->latest_offset < OP_MOST_USER_STACK_BYTES)
		walk->unwinding->needed_bytes = (uint32_t)walk->latest_offset + walk->word_bytes;
	if (!applied && !walk->outside_copy)
		return OP_STACK_BAD_FRAME;
	const bool must_follow_call =
		rule->is_derived || rule->kind == OP_RULE_COMPUTED || walk->layout->has_exidx;
	struct op_walk_location where;
	if (is_believable(walk, frame, &caller, must_follow_call, &where)) {
		/* Go preempts a goroutine by making it seem to have made a call. */
		caller.is_planted =
			!caller.interrupted && !rule->is_go_frame && is_planted(walk, &where);
		if (walk->follows_general)
			op_walk_restore_general(walk, frame, op_rule_page_details(walk->page, rule),
						&caller);
		else
			walk->general = NULL;
		*frame = caller;
		return OP_STACK_UNCHECKED;
	}
	if (walk->outside_copy) /* an empty copy is of a stack that was not in memory */
		return walk->stack->size ? OP_STACK_COPY_EXHAUSTED : OP_STACK_BAD_FRAME;
	return !caller.registers[OP_USER_PC] && rule->return_at != OP_RULE_KEPT
		       ? OP_STACK_COMPLETE
		       : OP_STACK_BAD_FRAME;
}
