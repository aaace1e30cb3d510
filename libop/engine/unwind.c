#include "libop/engine/unwind.h"

#include "libop/base/cursor.h"

/* The smallest address space that an arm64 kernel is built with. */
enum {
	LEAST_ARM64_ADDRESS_BITS = 36
};

/* The copy is cold, and each load waits for the one before. Most stacks end within this. */
enum {
	PREFETCH_BYTES = 2048,
	CACHE_LINE_BYTES = 64
};

struct frame {
	uint64_t registers[OP_USER_REGISTERS];
	bool interrupted; /* the pc is not a return address, and the link register is live */
};

/* What is known of the code at an address. */
struct spot {
	const struct op_mapping *mapping;
	const struct op_rule_page *page; /* NULL in anonymous memory, or if it is pending */
	uint64_t offset;
};

struct walk {
	const struct op_user_stack *stack;
	struct op_unwinding *unwinding;
	unsigned word_bytes;
	uint64_t address_mask;
	bool off_the_copy;
	struct spot last; /* of the latest call for rules */
};

static uint64_t load(struct walk *walk, uint64_t address)
{
	const struct op_user_stack *stack = walk->stack;
	struct op_cursor in = op_cursor_over(stack->bytes, stack->size, OP_HOST_BIG_ENDIAN);
	op_cursor_take(&in, address - stack->registers[OP_USER_SP]);
	const uint64_t value = walk->word_bytes == 8 ? op_cursor_u64(&in) : op_cursor_u32(&in);
	walk->off_the_copy |= in.failed;
	return value;
}

/* In an epilogue the tables still give the slot of a register that has been popped, and the slot
 * lies below the stack pointer. */
static void restore(struct walk *walk, const struct frame *frame, uint64_t from, int16_t at,
		    uint64_t *value)
{
	const uint64_t address = from + (uint64_t)(int64_t)at;
	if (at != OP_RULE_KEPT && address >= frame->registers[OP_USER_SP])
		*value = load(walk, address);
}

static struct frame apply(struct walk *walk, const struct frame *frame, const struct op_rule *rule)
{
	const uint64_t base = frame->registers[rule->base];
	uint64_t cfa = base + (uint64_t)(int64_t)rule->cfa_offset;
	if (rule->kind == OP_RULE_X86_PLT && frame->registers[OP_USER_PC] % 16 >= 11)
		cfa += walk->word_bytes;
	const bool signal = rule->kind == OP_RULE_SIGNAL;
	const bool loaded = signal || rule->kind == OP_RULE_REALIGNED;
	if (loaded)
		cfa = load(walk, cfa);

	struct frame caller = *frame;
	uint64_t *registers = caller.registers;
	registers[OP_USER_PC] = frame->interrupted ? frame->registers[OP_USER_LR] : UINT64_MAX;
	restore(walk, frame, signal ? base : cfa, rule->return_at, &registers[OP_USER_PC]);
	restore(walk, frame, loaded ? base : cfa, rule->fp_at, &registers[OP_USER_FP]);
	restore(walk, frame, loaded ? base : cfa, rule->thumb_fp_at, &registers[OP_USER_THUMB_FP]);
	if (signal)
		restore(walk, frame, base, rule->lr_at, &registers[OP_USER_LR]);
	registers[OP_USER_PC] &= walk->address_mask;
	registers[OP_USER_SP] = cfa;
	caller.interrupted = signal;
	return caller;
}

/* The frame record of x86 and AArch64: the caller's frame pointer, then the return address. */
static struct op_rule frame_pointer_rule(const struct walk *walk)
{
	struct op_rule rule = op_rule_of_leaf((uint8_t)walk->word_bytes);
	rule.base = OP_USER_FP;
	rule.cfa_offset = 2 * (int32_t)walk->word_bytes;
	rule.fp_at = (int16_t)-rule.cfa_offset;
	return rule;
}

static const struct op_rule *rule_at(const struct op_rule_page *page, uint64_t offset)
{
	const size_t before = OP_COUNT_LEADING(
		at, page->rules.count, page->rules.items[at].start <= offset % OP_RULE_PAGE_BYTES);
	return before && page->rules.items[before - 1].kind != OP_RULE_NONE
		       ? &page->rules.items[before - 1]
		       : NULL;
}

static struct op_error *look_at(struct walk *walk, uint64_t address, struct spot *spot)
{
	struct op_unwinding *unwinding = walk->unwinding;
	const struct spot last = walk->last;
	const bool near =
		last.mapping && address >= last.mapping->start && address < last.mapping->end;
	*spot = (struct spot){ .mapping = near ? last.mapping
					       : op_space_find(unwinding->space, address) };
	if (!spot->mapping || !spot->mapping->code)
		return NULL;
	spot->offset = address - spot->mapping->start + spot->mapping->offset;
	if (near && spot->offset / OP_RULE_PAGE_BYTES == last.offset / OP_RULE_PAGE_BYTES)
		spot->page = last.page;
	else
		OP_TRY(unwinding->rules(unwinding->argument, spot->mapping, spot->offset,
					&spot->page));
	walk->last = *spot;
	if (!spot->page) {
		unwinding->pending = true;
		unwinding->awaited = address;
	}
	return NULL;
}

static bool is_marked(const struct spot *spot, enum op_rule_marks which)
{
	const size_t bit = op_rule_mark_bit(which, spot->offset);
	return spot->page && spot->page->marks.size &&
	       (spot->page->marks.bytes[bit / 8] >> bit % 8 & 1);
}

/* The stack pointer rises, but for a leaf that keeps its return address in a register, and a signal
 * handler, which may have a stack of its own. */
static struct op_error *check(struct walk *walk, const struct frame *frame,
			      const struct frame *caller, bool *believable)
{
	const uint64_t sp = frame->registers[OP_USER_SP];
	const uint64_t caller_sp = caller->registers[OP_USER_SP];
	struct spot spot;
	*believable = false;
	if (walk->off_the_copy ||
	    !(caller->interrupted || caller_sp > sp || (caller_sp == sp && frame->interrupted)))
		return NULL;
	OP_TRY(look_at(walk, caller->registers[OP_USER_PC], &spot));
	if (!spot.mapping && !caller->interrupted) /* a call may be the last thing in its mapping */
		OP_TRY(look_at(walk, caller->registers[OP_USER_PC] - 1, &spot));
	*believable = spot.mapping;
	if (walk->stack->isa != OP_ISA_ARM || caller->interrupted || !spot.page ||
	    !spot.page->marks.size)
		return NULL;
	const struct op_rule *rule = rule_at(spot.page, spot.offset);
	*believable = is_marked(&spot, OP_MARKS_RETURN) || (rule && rule->kind == OP_RULE_SIGNAL);
	return NULL;
}

/* A JIT compiler's code has no tables, and neither may the stubs that its runtime is built with. */
static bool has_generated_code(const struct op_space *space)
{
	OP_VEC_EACH(mapping, &space->mappings)
		if (!mapping->code)
			return true;
	return false;
}

static enum op_stack_end why_no_rule(const struct spot *spot)
{
	return spot->page && spot->page->unread ? OP_STACK_UNREAD : OP_STACK_NO_TABLES;
}

/* Moves to the caller, or sets the end. */
static struct op_error *step(struct walk *walk, struct frame *frame, enum op_stack_end *end)
{
	const uint64_t pc = frame->registers[OP_USER_PC];
	const bool arm = walk->stack->isa == OP_ISA_ARM;
	struct spot spot;
	OP_TRY(look_at(walk, frame->interrupted ? pc : (arm ? pc & ~UINT64_C(1) : pc) - 1, &spot));
	if (walk->unwinding->pending)
		return NULL;

	const struct op_rule *own = spot.page ? rule_at(spot.page, spot.offset) : NULL;
	if (own && (own->kind == OP_RULE_OUTERMOST || own->kind == OP_RULE_TOO_LARGE)) {
		*end = own->kind == OP_RULE_OUTERMOST ? OP_STACK_COMPLETE : OP_STACK_COPY_EXHAUSTED;
		return NULL;
	}
	struct op_rule choices[2];
	size_t count = 0;
	if (own && !(frame->interrupted && is_marked(&spot, OP_MARKS_PROLOGUE)))
		choices[count++] = *own;
	if (arm && frame->interrupted)
		choices[count++] = op_rule_of_leaf(0);
	else if (!arm && !own && has_generated_code(walk->unwinding->space))
		choices[count++] = frame_pointer_rule(walk);

	enum op_stack_end failure = own ? OP_STACK_BAD_FRAME : why_no_rule(&spot);
	for (size_t i = 0; i < count && !walk->unwinding->pending; i++) {
		walk->off_the_copy = false;
		const struct frame caller = apply(walk, frame, &choices[i]);
		bool believable;
		OP_TRY(check(walk, frame, &caller, &believable));
		if (believable) {
			*frame = caller;
			return NULL;
		}
		if (own && !i && walk->off_the_copy)
			failure = OP_STACK_COPY_EXHAUSTED;
		else if (own && !i && !caller.registers[OP_USER_PC])
			failure = OP_STACK_COMPLETE;
	}
	*end = failure;
	return NULL;
}

/* Pointer authentication signs a return address in the bits above the address space, whose size
 * is not stated. The stack and the libraries lie near its top. */
static uint64_t address_mask(const struct op_user_stack *stack, const struct op_space *space)
{
	if (stack->isa != OP_ISA_ARM64)
		return UINT64_MAX;
	const uint64_t least_top_bit = UINT64_C(1) << (LEAST_ARM64_ADDRESS_BITS - 1);
	uint64_t highest = stack->registers[OP_USER_SP] | least_top_bit;
	if (space->mappings.count)
		highest |= space->mappings.items[space->mappings.count - 1].start;
	return UINT64_MAX >> __builtin_clzll(highest);
}

/* Asks for the rules of whatever looks like a return address further up, so that they come together
 * and not a frame at a time. These guesses never become frames. */
static struct op_error *ask_ahead(struct walk *walk, uint64_t sp)
{
	const uint64_t awaited = walk->unwinding->awaited;
	walk->off_the_copy = false;
	for (uint64_t at = sp; !walk->off_the_copy; at += walk->word_bytes) {
		struct spot spot;
		OP_TRY(look_at(walk, load(walk, at) & walk->address_mask, &spot));
	}
	walk->unwinding->awaited = awaited;
	return NULL;
}

struct op_error *op_unwind(const struct op_user_stack *stack, struct op_unwinding *unwinding)
{
	struct walk walk = {
		.stack = stack,
		.unwinding = unwinding,
		.word_bytes = stack->isa == OP_ISA_X86_64 || stack->isa == OP_ISA_ARM64 ? 8 : 4,
		.address_mask = address_mask(stack, unwinding->space),
	};
	for (uint32_t at = 0; at < OP_MIN(stack->size, PREFETCH_BYTES); at += CACHE_LINE_BYTES)
		op_prefetch(stack->bytes + at);
	struct frame frame = { .interrupted = true };
	memcpy(frame.registers, stack->registers, sizeof frame.registers);
	unwinding->length = 0;
	unwinding->end = OP_STACK_UNCHECKED;
	unwinding->pending = false;
	while (unwinding->end == OP_STACK_UNCHECKED && !unwinding->pending) {
		if (unwinding->capacity - unwinding->length < 2) {
			unwinding->end = OP_STACK_DEPTH_LIMIT;
			break;
		}
		if (frame.interrupted)
			unwinding->chain[unwinding->length++] = OP_CHAIN_USER;
		unwinding->chain[unwinding->length++] = frame.registers[OP_USER_PC];
		OP_TRY(step(&walk, &frame, &unwinding->end));
	}
	if (!unwinding->pending)
		return NULL;
	unwinding->end = OP_STACK_RULES_LATE;
	return ask_ahead(&walk, frame.registers[OP_USER_SP]);
}
