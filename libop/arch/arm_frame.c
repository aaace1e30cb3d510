#include "libop/arch/arm_frame.h"

#include "libop/arch/encoding.h"
#include "libop/base/vec.h"

enum {
	MOST_PROLOGUE_BYTES = 48,
	MOST_EPILOGUE_INSTRUCTIONS = 4
};

/* What an instruction does to the stack frame. */
struct instruction {
	enum {
		OTHER,
		PLAIN,    /* surely leaves the stack pointer alone, and goes on to the next */
		PUSH,     /* of the link register, among others */
		RESERVE,  /* lowers the stack pointer in any other way */
		SET_BASE, /* sets the frame pointer */
		POP,      /* of the return address, among others */
	} kind;
	unsigned length;
	int32_t bytes; /* by which it moves the stack pointer */
};

static int32_t list_bytes(uint32_t registers)
{
	return 4 * __builtin_popcount(registers);
}

/* Both instruction sets encode these alike, but for the condition. */
static struct instruction decode_wide(uint32_t word)
{
	if ((word & 0xffff4000) == 0xe92d4000)
		return (struct instruction){ PUSH, 4, list_bytes(word & 0xffff) };
	if ((word & 0xffff0000) == 0xe8bd0000 && (word & 0xc000))
		return (struct instruction){ POP, 4, list_bytes(word & 0xffff) };
	if ((word & 0xffbf0e00) == 0xed2d0a00) /* vpush */
		return (struct instruction){ RESERVE, 4, 4 * (int32_t)(word & 0xff) };
	return (struct instruction){ OTHER, 4, 0 };
}

static struct instruction decode_arm(struct op_cursor code)
{
	const uint32_t word = op_cursor_u32(&code);
	if (word == 0xe52de004 || word == 0xe49df004)
		return (struct instruction){ word == 0xe52de004 ? PUSH : POP, 4, 4 };
	if ((word & 0xfffff000) == 0xe24dd000) /* sub sp, sp, #n */
		return (struct instruction){ RESERVE, 4,
					     (int32_t)(op_arm_immediate(word) & 0xffff) };
	if ((word & 0xfffff000) == 0xe28db000 || word == 0xe1a0b00d)
		return (struct instruction){ SET_BASE, 4, 0 };
	return decode_wide(word);
}

static struct instruction decode_thumb(struct op_cursor code)
{
	const uint32_t first = op_cursor_u16(&code);
	if ((first & 0xf700) == 0xb500)
		return (struct instruction){ first & 0x800 ? POP : PUSH, 2,
					     list_bytes(first & 0x1ff) };
	if ((first & 0xff80) == 0xb080)
		return (struct instruction){ RESERVE, 2, 4 * (int32_t)(first & 0x7f) };
	if ((first & 0xff00) == 0xaf00 || first == 0x466f)
		return (struct instruction){ SET_BASE, 2, 0 };
	if (op_thumb_bytes(first) == 2) {
		const bool moves_low = (first & 0xff80) == 0x4600;
		const bool plain =
			first < 0x4400 || moves_low || (first >= 0x4800 && first < 0xa000);
		return (struct instruction){ plain && !code.failed ? PLAIN : OTHER, 2, 0 };
	}
	const uint32_t word = first << 16 | op_cursor_u16(&code);
	const uint32_t immediate = (word >> 15 & 0x800) | (word >> 4 & 0x700) | (word & 0xff);
	if ((word & 0xfbff8f00) == 0xf2ad0d00) /* subw sp, sp, #n */
		return (struct instruction){ RESERVE, 4, (int32_t)immediate };
	if ((word & 0xfbff8f00) == 0xf1ad0d00 && immediate >= 0x400) /* sub.w sp, sp, #n */
		return (struct instruction){ RESERVE, 4,
					     (int32_t)(op_rotated_right(0x80 | (immediate & 0x7f),
									immediate >> 7) &
						       0xffff) };
	return decode_wide(word);
}

static struct instruction decode(struct op_cursor code, size_t at, bool thumb)
{
	op_cursor_take(&code, at);
	return thumb ? decode_thumb(code) : decode_arm(code);
}

/* The frame's size at `wanted`, if a prologue starts at `at`, passes there, and then makes just the
 * frame that the table describes; otherwise 0. */
static int32_t size_in_prologue(struct op_cursor code, size_t at, size_t wanted, bool thumb,
				const struct op_rule *rule)
{
	struct instruction next = decode(code, at, thumb);
	if (next.kind != PUSH)
		return 0;
	/* A function with variable arguments pushes those first. */
	int32_t size = next.bytes - rule->return_at - 4;
	int32_t found = 0;
	for (const size_t end = at + MOST_PROLOGUE_BYTES; (at += next.length) <= end;) {
		if (rule->base == OP_USER_SP && size >= rule->cfa_offset)
			return size == rule->cfa_offset ? found : 0;
		next = decode(code, at, thumb);
		if (at == wanted)
			found = size;
		if (next.kind == SET_BASE && rule->base != OP_USER_SP)
			return found;
		if (next.kind == PUSH || next.kind == POP)
			break;
		size += next.bytes;
	}
	return 0;
}

/* What is left of the frame, if only a pop of the return address is still to come; else 0. */
static int32_t size_in_epilogue(struct op_cursor code, size_t at, bool thumb,
				const struct op_rule *rule)
{
	for (unsigned count = 0; count < MOST_EPILOGUE_INSTRUCTIONS; count++) {
		const struct instruction next = decode(code, at, thumb);
		const int32_t size = next.bytes - rule->return_at - 4;
		if (next.kind == POP)
			return rule->base != OP_USER_SP || size <= rule->cfa_offset ? size : 0;
		if (next.kind != PLAIN)
			break;
		at += next.length;
	}
	return 0;
}

/* For the instruction that is `lead` bytes into `code`, which starts on a word. */
static void correct_rule(struct op_cursor code, size_t lead, struct op_rule *rule)
{
	if (rule->return_at == OP_RULE_KEPT || rule->return_at >= 0 || lead % 2)
		return;

	/* The set is not known, but nearly all Arm instructions have the condition "always". */
	struct op_cursor here = code;
	op_cursor_take(&here, lead - lead % 4);
	const bool may_be_arm = op_cursor_u32(&here) >> 28 == 0xe && lead % 4 == 0;
	int32_t size = size_in_epilogue(code, lead, !may_be_arm, rule);
	for (size_t at = lead; !size && at >= 2;) {
		at -= 2;
		size = size_in_prologue(code, at, lead, true, rule);
		if (!size && at % 4 == 0)
			size = size_in_prologue(code, at, lead, false, rule);
	}
	if (size > 0) {
		rule->base = OP_USER_SP;
		rule->cfa_offset = size;
	}
}

/* A new thread calls its function from clone(), and then "mov r7, #1; svc 0" ends it. This is true
 * from the last halfword of that call to the instruction that it returns to. */
static bool is_thread_start(const struct op_frame_code *code, uint64_t vaddr)
{
	for (unsigned ahead = 0; ahead <= 2; ahead += 2) {
		struct op_cursor words = code->bytes_at(code, vaddr + ahead);
		const uint32_t first = op_cursor_u32(&words);
		const uint32_t second = op_cursor_u32(&words);
		if ((first == 0x0701f04f && (second & 0xffff) == 0xdf00) || first == 0xdf002701 ||
		    (first == 0xe3a07001 && second == 0xef000000))
			return true;
	}
	return false;
}

/* A correction is for the instruction's first byte alone, since return addresses are looked up at
 * odd ones, and a halfword that was taken for an instruction may be the second of a call. */
void op_arm_amend_rule(struct op_frame_code *code, uint64_t vaddr, struct op_rule *rule,
		       uint64_t *end_vaddr)
{
	if (rule->kind == OP_RULE_NONE && is_thread_start(code, vaddr))
		rule->kind = OP_RULE_OUTERMOST;
	if (rule->kind != OP_RULE_FRAME)
		return;
	const struct op_rule body = *rule;
	const uint64_t lead =
		OP_MIN(vaddr - code->start_vaddr / 4 * 4, MOST_PROLOGUE_BYTES + vaddr % 4);
	correct_rule(code->bytes_at(code, vaddr - lead), (size_t)lead, rule);
	if (vaddr % 2 || memcmp(&body, rule, sizeof body) != 0)
		*end_vaddr = vaddr + 1;
}

/* Nothing says which bytes are Arm, Thumb or data, so each place is tried as both. */
void op_arm_mark(struct op_cursor code, op_code_mark_fn *found, void *argument)
{
	for (size_t at = 0; code.left >= 2; at += 2, op_cursor_take(&code, 2))
		for (unsigned thumb = at % 4 != 0; thumb <= 1; thumb++) {
			struct op_cursor rest = code;
			struct op_instruction instruction = { .thumb = thumb };
			op_arch_arm.classify(&rest, &instruction);
			if (instruction.flow == OP_FLOW_CALL)
				found(argument, OP_MARK_RETURN, at + code.left - rest.left + thumb);
			else if (decode(code, 0, thumb).kind == PUSH)
				found(argument, OP_MARK_PROLOGUE, at);
			rest = code;
			if (!thumb && op_cursor_u32(&rest) == 0xe1a0e00f) /* mov lr, pc; a jump */
				found(argument, OP_MARK_RETURN, at + 8);
		}
}
