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

enum {
	LARGEST_FRAME_BYTES =
		1 << 20,    /* a frame pointer further up is taken for some other value */
	NEARBY_BYTES = 1024 /* how far up a frame of unknown size is examined */
};

struct frame {
	uint64_t registers[OP_USER_REGISTERS];
	bool interrupted; /* the pc is not a return address, and the link register is live */
	bool sp_is_wrong; /* it may be too low, since the callee's frame was of unknown size */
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
	struct spot last;     /* of the latest call for rules */
	uint32_t sure_length; /* of the chain, where the rest hangs on a guess; else 0 */
	bool joined;          /* the rest was taken from the kernel's chain */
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

static const struct op_rule *rule_of(const struct spot *spot)
{
	return spot->page ? rule_at(spot->page, spot->offset) : NULL;
}

/* An address inside the call that a return address follows. */
static uint64_t call_site(const struct walk *walk, uint64_t return_address)
{
	return op_call_site(return_address, walk->stack->isa == OP_ISA_ARM);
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
	const struct op_rule *rule = rule_of(&spot);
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

/* An executable stack is mapped like code, and every pointer to a local would pass for one. */
static bool points_to_code(const struct walk *walk, uint64_t value)
{
	const struct op_mapping *mapping =
		op_space_find(walk->unwinding->space, value & walk->address_mask);
	const uint64_t sp = walk->stack->registers[OP_USER_SP];
	return mapping && (mapping->code || sp < mapping->start || sp >= mapping->end);
}

static bool is_on_stack_above(uint64_t value, uint64_t address)
{
	return value >= address && value - address <= LARGEST_FRAME_BYTES;
}

/* Whether a word of a frame that points to code is plainly not that frame's return address. Frames
 * hold pointers to functions, and what earlier calls have left behind. */
static bool is_left_over(struct walk *walk, const struct frame *frame, uint64_t at)
{
	const uint64_t fp = frame->registers[OP_USER_FP];
	if (load(walk, at) == frame->registers[OP_USER_PC])
		return true;
	/* A function that calls others was itself called with the stack aligned. */
	if (!frame->interrupted && walk->stack->isa == OP_ISA_X86_64 && (fp - at) % 16 != 8)
		return true;
	/* It is half of a record that names another frame pointer, well inside the frame. */
	if (at - frame->registers[OP_USER_SP] < 2 * (uint64_t)walk->word_bytes)
		return false;
	const uint64_t below = load(walk, at - walk->word_bytes);
	return below > at && below < fp;
}

/* Whether the frame pointer is that of a function with no table. If the function has made no frame
 * record, or is in its prologue or epilogue, the pointer is still some caller's, and following it
 * would skip a frame. The function's return address then lies below that record, or in the link
 * register, so whatever may be one is reason to stop. One sample with none settles the matter for
 * that instruction. */
static bool has_own_frame_record(struct walk *walk, const struct frame *frame)
{
	const uint64_t sp = frame->registers[OP_USER_SP];
	const uint64_t fp = frame->registers[OP_USER_FP];
	if (!is_on_stack_above(fp, sp))
		return false;
	const struct op_framed_site site = { frame->registers[OP_USER_PC], (uint32_t)(fp - sp),
					     walk->unwinding->pid };
	struct op_framed_sites *sites = walk->unwinding->framed;
	struct op_framed_site *known =
		sites ? &sites->slots[op_table_hash(&site, sizeof site) % OP_COUNT_OF(sites->slots)]
		      : NULL;
	if (known && !memcmp(known, &site, sizeof site))
		return true;

	walk->off_the_copy = false;
	for (uint64_t at = sp; at < fp && !walk->off_the_copy; at += walk->word_bytes)
		if (points_to_code(walk, load(walk, at)) && !is_left_over(walk, frame, at))
			return false;
	const uint64_t lr = frame->registers[OP_USER_LR];
	if (walk->stack->isa == OP_ISA_ARM64 && frame->interrupted && points_to_code(walk, lr) &&
	    ((lr ^ load(walk, fp + walk->word_bytes)) & walk->address_mask))
		return false;
	if (known && !walk->off_the_copy)
		*known = site;
	return true;
}

static bool saves_frame_record(const struct walk *walk, const struct op_rule *rule)
{
	return rule->kind == OP_RULE_FRAME && rule->fp_at != OP_RULE_KEPT &&
	       rule->return_at == rule->fp_at + (int)walk->word_bytes;
}

/* Whether, by the table, the frame pointer points at this function's frame record. */
static bool is_at_frame_record(const struct walk *walk, const struct frame *frame,
			       const struct op_rule *rule)
{
	const uint64_t record =
		frame->registers[rule->base] + (uint64_t)((int64_t)rule->cfa_offset + rule->fp_at);
	return saves_frame_record(walk, rule) && record == frame->registers[OP_USER_FP];
}

static bool is_same_rule(struct op_rule a, struct op_rule b)
{
	a.start = b.start;
	return !memcmp(&a, &b, sizeof a);
}

/* Once a function has made a call, Arm's link register points back into that function. It is the
 * return address only if it leads to code that is plainly another function's. */
static struct op_error *link_register_leaves(struct walk *walk, const struct frame *frame,
					     const struct spot *here, bool *leaves)
{
	const struct op_rule *own = rule_of(here);
	struct spot there;
	OP_TRY(look_at(walk, call_site(walk, frame->registers[OP_USER_LR]), &there));
	const struct op_rule *other = rule_of(&there);
	*leaves = there.mapping != here->mapping ||
		  (own && other ? !is_same_rule(*own, *other) : own != other);
	return NULL;
}

/* If the function has pushed the link register, the stack pointer is not its caller's. */
static bool has_pushed_link_register(struct walk *walk, const struct frame *frame)
{
	walk->off_the_copy = false;
	for (unsigned at = 0; at < NEARBY_BYTES && !walk->off_the_copy; at += walk->word_bytes)
		if (load(walk, frame->registers[OP_USER_SP] + at) == frame->registers[OP_USER_LR])
			return true;
	return false;
}

/* On 32-bit Arm, the C library's start_thread() has no table. A stack is whole if the only return
 * address left on it leads to the start of the thread or of the process. */
static struct op_error *only_root_is_left(struct walk *walk, const struct frame *frame, bool *only)
{
	*only = false;
	walk->off_the_copy = false;
	for (unsigned at = 0; at < NEARBY_BYTES && !walk->off_the_copy; at += walk->word_bytes) {
		const uint64_t value = load(walk, frame->registers[OP_USER_SP] + at);
		struct spot spot;
		OP_TRY(look_at(walk, value, &spot));
		if (!spot.mapping ||
		    (spot.page && spot.page->marks.size && !is_marked(&spot, OP_MARKS_RETURN)))
			continue;
		if (!points_to_code(walk, value))
			continue;
		const struct op_rule *rule = rule_of(&spot);
		*only = rule && rule->kind == OP_RULE_OUTERMOST;
		break;
	}
	return NULL;
}

/* Moves to the caller that the rule gives, or says why not. */
static struct op_error *try_rule(struct walk *walk, struct frame *frame, const struct op_rule *rule,
				 enum op_stack_end *end)
{
	walk->off_the_copy = false;
	const struct frame caller = apply(walk, frame, rule);
	bool believable;
	OP_TRY(check(walk, frame, &caller, &believable));
	if (believable)
		*frame = caller;
	*end = believable                     ? OP_STACK_UNCHECKED
	       : walk->off_the_copy           ? OP_STACK_COPY_EXHAUSTED
	       : caller.registers[OP_USER_PC] ? OP_STACK_BAD_FRAME
					      : OP_STACK_COMPLETE;
	return NULL;
}

/* For an interrupted function of 32-bit Arm whose table is absent, or wrong at this instruction.
 * *end stays as it is unless the link register gives the caller. */
static struct op_error *try_link_register(struct walk *walk, struct frame *frame,
					  const struct spot *spot, enum op_stack_end *end)
{
	bool leaves;
	OP_TRY(link_register_leaves(walk, frame, spot, &leaves));
	if (!leaves || walk->unwinding->pending)
		return NULL;
	const bool pushed = has_pushed_link_register(walk, frame);
	const struct op_rule leaf = op_rule_of_leaf(0);
	enum op_stack_end outcome;
	OP_TRY(try_rule(walk, frame, &leaf, &outcome));
	if (outcome != OP_STACK_UNCHECKED)
		return NULL;
	*end = outcome;
	frame->sp_is_wrong = pushed;
	if (!walk->sure_length)
		walk->sure_length = walk->unwinding->length + 1;
	return NULL;
}

static struct op_error *step_on_arm(struct walk *walk, struct frame *frame, const struct spot *spot,
				    enum op_stack_end *end)
{
	const struct op_rule *own = rule_of(spot);
	const struct op_rule leaf = op_rule_of_leaf(0);
	*end = frame->sp_is_wrong && own ? OP_STACK_BAD_FRAME : why_no_rule(spot);
	if (frame->sp_is_wrong)
		return NULL;
	if (frame->interrupted && is_marked(spot, OP_MARKS_PROLOGUE))
		return try_rule(walk, frame, &leaf, end);
	if (own)
		OP_TRY(try_rule(walk, frame, own, end));
	if (*end == OP_STACK_UNCHECKED || walk->unwinding->pending)
		return NULL;
	if (frame->interrupted) {
		if (*end == OP_STACK_COMPLETE) /* any slot may hold a zero */
			*end = OP_STACK_BAD_FRAME;
		return try_link_register(walk, frame, spot, end);
	}
	bool whole = false;
	if (!own)
		OP_TRY(only_root_is_left(walk, frame, &whole));
	if (whole)
		*end = OP_STACK_COMPLETE;
	return NULL;
}

static struct op_error *step_by_frame_pointer(struct walk *walk, struct frame *frame,
					      const struct spot *spot, enum op_stack_end *end)
{
	*end = why_no_rule(spot);
	if (!has_generated_code(walk->unwinding->space) ||
	    !is_on_stack_above(frame->registers[OP_USER_FP], frame->registers[OP_USER_SP]))
		return NULL;
	const struct op_rule rule = frame_pointer_rule(walk);
	struct frame caller = *frame;
	enum op_stack_end outcome;
	OP_TRY(try_rule(walk, &caller, &rule, &outcome));
	if (outcome == OP_STACK_UNCHECKED &&
	    !points_to_code(walk, caller.registers[OP_USER_PC] - 1))
		return NULL;
	if (outcome != OP_STACK_UNCHECKED && outcome != OP_STACK_COPY_EXHAUSTED)
		return NULL;
	*end = has_own_frame_record(walk, frame) ? outcome : OP_STACK_BAD_FRAME;
	*frame = caller;
	/* AArch64 lets the record lie anywhere in the frame. */
	frame->sp_is_wrong = walk->stack->isa == OP_ISA_ARM64;
	return NULL;
}

/* Takes the rest of the stack from the kernel's chain, as far as each function keeps a frame
 * record. After one that does not, the chain has skipped a caller. */
static struct op_error *join_kernel_chain(struct walk *walk, enum op_stack_end *end)
{
	struct op_unwinding *unwinding = walk->unwinding;
	walk->joined = true;
	for (uint32_t i = 1; i < unwinding->followed_length; i++) {
		if (unwinding->length == unwinding->capacity) {
			*end = OP_STACK_DEPTH_LIMIT;
			break;
		}
		struct spot spot;
		unwinding->chain[unwinding->length++] = unwinding->followed[i];
		OP_TRY(look_at(walk, call_site(walk, unwinding->followed[i]), &spot));
		const struct op_rule *rule = rule_of(&spot);
		if (unwinding->pending || !spot.mapping)
			break;
		if (!rule || rule->kind == OP_RULE_REALIGNED || rule->kind == OP_RULE_TOO_LARGE ||
		    (saves_frame_record(walk, rule) &&
		     (rule->base == OP_USER_FP || walk->stack->isa == OP_ISA_ARM64)))
			continue;
		if (rule->kind == OP_RULE_OUTERMOST)
			*end = OP_STACK_COMPLETE;
		else if (i + 1 < unwinding->followed_length)
			*end = OP_STACK_BAD_FRAME;
		break;
	}
	return NULL;
}

/* Whether the kernel's chain goes on from this frame. Whoever asks for that chain vouches for code
 * with no table, but no compiler keeps a frame record at every instruction. */
static bool meets_kernel_chain(struct walk *walk, const struct frame *frame,
			       const struct op_rule *own)
{
	if (walk->unwinding->followed_length < 2 ||
	    frame->registers[OP_USER_FP] != walk->stack->registers[OP_USER_FP])
		return false;
	if (!own || own->kind == OP_RULE_TOO_LARGE)
		return !frame->interrupted || has_own_frame_record(walk, frame);
	return own->kind == OP_RULE_REALIGNED || is_at_frame_record(walk, frame, own);
}

/* Moves to the caller, or sets the end. */
static struct op_error *step(struct walk *walk, struct frame *frame, enum op_stack_end *end)
{
	struct op_unwinding *unwinding = walk->unwinding;
	const uint64_t pc = frame->registers[OP_USER_PC];
	struct spot spot;
	OP_TRY(look_at(walk, frame->interrupted ? pc : call_site(walk, pc), &spot));
	if (unwinding->pending)
		return NULL;

	const struct op_rule *own = rule_of(&spot);
	if (own && own->kind == OP_RULE_SIGNAL && !frame->interrupted) {
		/* A handler returns to the first instruction here, and no call comes before it. */
		unwinding->chain[unwinding->length - 1] = OP_CHAIN_USER;
		unwinding->chain[unwinding->length++] = call_site(walk, pc) + 1;
	}
	if (meets_kernel_chain(walk, frame, own))
		return join_kernel_chain(walk, end);
	if (own && (own->kind == OP_RULE_OUTERMOST || own->kind == OP_RULE_TOO_LARGE)) {
		*end = own->kind == OP_RULE_OUTERMOST ? OP_STACK_COMPLETE : OP_STACK_COPY_EXHAUSTED;
		return NULL;
	}
	if (walk->stack->isa == OP_ISA_ARM)
		return step_on_arm(walk, frame, &spot, end);
	if (!own)
		return step_by_frame_pointer(walk, frame, &spot, end);
	if (frame->sp_is_wrong && own->base == OP_USER_SP) {
		/* The frame pointer places the frame instead, if the function keeps a record. */
		if (!saves_frame_record(walk, own)) {
			*end = OP_STACK_BAD_FRAME;
			return NULL;
		}
		frame->registers[OP_USER_SP] = frame->registers[OP_USER_FP] -
					       (uint64_t)((int64_t)own->cfa_offset + own->fp_at);
	}
	frame->sp_is_wrong = false;
	return try_rule(walk, frame, own, end);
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
	while (unwinding->end == OP_STACK_UNCHECKED && !unwinding->pending && !walk.joined) {
		if (unwinding->capacity - unwinding->length < 3) { /* with up to two markers */
			unwinding->end = OP_STACK_DEPTH_LIMIT;
			break;
		}
		if (frame.interrupted)
			unwinding->chain[unwinding->length++] = OP_CHAIN_USER;
		unwinding->chain[unwinding->length++] = frame.registers[OP_USER_PC];
		OP_TRY(step(&walk, &frame, &unwinding->end));
	}
	if (unwinding->end == OP_STACK_BAD_FRAME && walk.sure_length)
		unwinding->length = OP_MIN(unwinding->length, walk.sure_length);
	/* Beside the kernel's chain, the copy is only meant to reach the first frame record. */
	if (unwinding->end == OP_STACK_COPY_EXHAUSTED && unwinding->followed_length)
		unwinding->end = OP_STACK_BAD_FRAME;
	if (!unwinding->pending)
		return NULL;
	unwinding->end = OP_STACK_RULES_LATE;
	return ask_ahead(&walk, frame.registers[OP_USER_SP]);
}
