#include "libop/arch/arm_effect.h"

#include "libop/arch/encoding.h"

enum {
	THUMB_FP = 7,
	FP = 11,
	IP = 12,
	SP = 13,
	LR = 14,
	PC = 15,
	ALWAYS = 14,
	FOLLOWED = 1 << THUMB_FP | 1 << FP | 1 << LR | 1 << PC,
};

/* What an instruction reads as the pc, rounded down as for a literal. */
static uint32_t literal_base(const struct op_effect_reader *reader)
{
	return ((uint32_t)reader->instruction.vaddr + (reader->instruction.thumb ? 4 : 8)) & ~3U;
}

static void note_address(struct op_effect_reader *reader, unsigned number, int32_t offset)
{
	op_effect_write(&reader->effect, number);
	reader->constant_register = (uint8_t)(number + 1);
	reader->constant = literal_base(reader) + (uint32_t)offset;
}

static void add_constant(struct op_effect_reader *reader, unsigned to, unsigned from,
			 uint32_t amount, bool subtracts)
{
	const int32_t addend = (int32_t)(subtracts ? -amount : amount);
	if (from == PC)
		note_address(reader, to, addend);
	else
		op_effect_sum(&reader->effect, to, from, addend);
}

static void read_literal(struct op_effect_reader *reader, int32_t offset, unsigned bytes)
{
	reader->effect.data_vaddr = literal_base(reader) + (uint32_t)offset;
	reader->effect.literal_bytes = (uint8_t)bytes;
}

static void jump_by_table(struct op_stack_effect *effect, uint64_t vaddr, unsigned entry_bytes,
			  bool relative)
{
	effect->data_vaddr = vaddr;
	effect->origin_vaddr = relative ? vaddr : 0;
	effect->entry_bytes = (uint8_t)entry_bytes;
	effect->entry_scale = entry_bytes == 4 ? 1 : 2;
}

/* GCC puts a table of words right after the jump, and takes its address just before. */
static void jump_by_words(struct op_effect_reader *reader, bool relative)
{
	if (reader->constant_register && reader->constant - reader->instruction.vaddr <= 6)
		jump_by_table(&reader->effect, reader->constant, 4, relative);
}

static void move(struct op_stack_effect *effect, unsigned number, int32_t offset)
{
	if (effect->loads)
		op_effect_write(effect, number);
	if (FOLLOWED >> number & 1)
		op_effect_move(effect, number == PC ? OP_EFFECT_PC : number, offset);
	effect->saves_link |= number == LR && !effect->loads && effect->has_sum && effect->to == SP;
}

/* The addressing of LDM and STM, and of LDR, STR, LDRD and STRD with a constant. */
struct access {
	unsigned base;
	bool loads, before, up, writes_back;
};

/* Arm has these bits in the same places as Thumb's LDM, LDRD and VLDM. */
static struct access access_of(uint32_t word)
{
	return (struct access){ op_bits(word, 16, 4), op_bits(word, 20, 1), op_bits(word, 24, 1),
				op_bits(word, 23, 1), op_bits(word, 21, 1) };
}

/* Gives the offset at which the access starts. */
static int32_t begin_access(struct op_stack_effect *effect, struct access access, uint32_t bytes)
{
	const int32_t step = access.up ? (int32_t)bytes : -(int32_t)bytes;
	effect->base = (uint8_t)access.base;
	effect->loads = access.loads;
	if (access.writes_back)
		op_effect_sum(effect, access.base, access.base, step);
	return access.before ? step : 0;
}

static void move_list(struct op_stack_effect *effect, struct access access, uint32_t list)
{
	const int32_t bytes = 4 * __builtin_popcount(list);
	begin_access(effect, access, (uint32_t)bytes);
	int32_t offset = (access.up ? 0 : -bytes) + (access.before == access.up ? 4 : 0);
	for (; list; list &= list - 1, offset += 4)
		move(effect, (unsigned)__builtin_ctz(list), offset);
}

/* `bytes` is 8 for a pair, and then `second` counts. */
static void move_one(struct op_effect_reader *reader, struct access access, uint32_t distance,
		     unsigned bytes, unsigned first, unsigned second)
{
	struct op_stack_effect *effect = &reader->effect;
	const int32_t offset = begin_access(effect, access, distance);
	if (access.loads && access.base == PC) {
		read_literal(reader, offset, bytes);
	} else if (access.loads && bytes == 8 && access.base + 1 == reader->constant_register &&
		   access.base == first + (access.base == second)) {
		effect->data_vaddr = (uint32_t)reader->constant + (uint32_t)offset; /* after ADR */
		effect->literal_bytes = 8;
	}
	if (bytes >= 4)
		move(effect, first, offset);
	else if (access.loads)
		op_effect_write(effect, first);
	if (bytes == 8)
		move(effect, second, offset + 4);
}

/* Floating point and other coprocessors, which both sets encode alike. */
static void read_coprocessor(struct op_effect_reader *reader, uint32_t word)
{
	struct op_stack_effect *effect = &reader->effect;
	const struct access access = access_of(word);
	if (op_bits(word, 25, 1)) {
		if ((word & 0x01100010) == 0x00100010) /* MRC, VMOV to a general register */
			op_effect_write(effect, op_bits(word, 12, 4));
	} else if ((word & 0x01f00000) == 0x00500000) { /* the same, to two */
		op_effect_write(effect, op_bits(word, 12, 4));
		op_effect_write(effect, access.base);
	} else {
		const int32_t offset = begin_access(effect, access, 4 * op_bits(word, 0, 8));
		if (access.base == PC && access.loads)
			read_literal(reader, offset, op_bits(word, 8, 1) ? 8 : 4);
	}
}

static void read_vector_access(struct op_stack_effect *effect, uint32_t word)
{
	if (op_bits(word, 0, 4) != PC)
		op_effect_write(effect, op_bits(word, 16, 4));
}

static void read_narrow_special(struct op_effect_reader *reader, uint32_t half)
{
	struct op_stack_effect *effect = &reader->effect;
	const unsigned to = op_bits(half, 0, 3) | op_bits(half, 7, 1) << 3;
	const unsigned from = op_bits(half, 3, 4);
	if (half < 0x4400) {
		if (!OP_IS_ANY(op_bits(half, 6, 4), 8, 10, 11)) /* TST, CMP, CMN */
			op_effect_write(effect, op_bits(half, 0, 3));
	} else if (half >> 8 == 0x44) {
		op_effect_write(effect, to);
	} else if (half >> 8 == 0x46) {
		op_effect_sum(effect, to, from, 0);
	} else if (half >> 7 == 0x8e && from + 1 == reader->constant_register) { /* BX */
		jump_by_words(reader, true);
		if (effect->entry_bytes) /* the link register may serve as any other */
			reader->instruction.flow = OP_FLOW_JUMP;
	}
}

static void read_narrow_miscellaneous(struct op_effect_reader *reader, uint32_t half)
{
	struct op_stack_effect *effect = &reader->effect;
	const uint32_t low = op_bits(half, 0, 8);
	const uint32_t extra = op_bits(half, 8, 1);
	if (half >> 8 == 0xb0)
		add_constant(reader, SP, SP, 4 * op_bits(half, 0, 7), op_bits(half, 7, 1));
	else if (half >> 9 == 0x5a)
		move_list(effect, (struct access){ SP, .before = true, .writes_back = true },
			  low | extra << LR);
	else if (half >> 9 == 0x5e)
		move_list(effect,
			  (struct access){ SP, .loads = true, .up = true, .writes_back = true },
			  low | extra << PC);
	else if (half >> 8 == 0xb2 || half >> 8 == 0xba) /* extending, reversing */
		op_effect_write(effect, op_bits(half, 0, 3));
	else if (half >> 8 == 0xbf && op_bits(half, 0, 4))
		reader->it_state = (uint8_t)low;
	else if (half >> 8 >= 0xb6 && half >> 8 <= 0xb8)
		reader->instruction.flow = OP_FLOW_DATA;
}

static void read_narrow(struct op_effect_reader *reader, uint32_t half)
{
	struct op_stack_effect *effect = &reader->effect;
	const unsigned low = op_bits(half, 0, 3);
	const unsigned high = op_bits(half, 8, 3);
	const uint32_t byte = op_bits(half, 0, 8);
	switch (half >> 11) {
	case 0x03:
		if (op_bits(half, 10, 1))
			add_constant(reader, low, op_bits(half, 3, 3), op_bits(half, 6, 3),
				     op_bits(half, 9, 1));
		/* fall through */
	case 0x00 ... 0x02: /* shifts */
	case 0x0b:          /* loads */
	case 0x0d:
	case 0x0f:
	case 0x11:
		op_effect_write(effect, low);
		break;
	case 0x0a:
		if (op_bits(half, 9, 2) == 3) /* LDRSB */
			op_effect_write(effect, low);
		break;
	case 0x05:
		reader->cases = byte + 1;
		break;
	case 0x06:
	case 0x07:
		add_constant(reader, high, high, byte, op_bits(half, 11, 1));
		break;
	case 0x08:
		read_narrow_special(reader, half);
		break;
	case 0x09:
		read_literal(reader, (int32_t)(4 * byte), 4);
		/* fall through */
	case 0x04: /* MOV */
	case 0x13: /* LDR from the stack */
	case 0x18:
		op_effect_write(effect, high);
		break;
	case 0x14:
	case 0x15:
		add_constant(reader, high, half >> 11 & 1 ? SP : PC, 4 * byte, false);
		break;
	case 0x16:
	case 0x17:
		read_narrow_miscellaneous(reader, half);
		break;
	case 0x19:
		effect->writes = byte | 1U << high;
		break; /* LDM */
	case 0x1a:
	case 0x1b:
		if (reader->instruction.conditional)
			effect->condition = (uint8_t)(1 + op_bits(half, 8, 4));
		break;
	default:
		break;
	}
}

static uint32_t thumb_immediate(uint32_t twelve_bits)
{
	static const uint32_t patterns[] = { 1, 0x00010001, 0x01000100, 0x01010101 };
	if (twelve_bits < 0x400)
		return (twelve_bits & 0xff) * patterns[twelve_bits >> 8];
	return op_rotated_right(0x80 | (twelve_bits & 0x7f), twelve_bits >> 7);
}

static void read_wide_immediate(struct op_effect_reader *reader, uint32_t word)
{
	const unsigned to = op_bits(word, 8, 4);
	const unsigned from = op_bits(word, 16, 4);
	const uint32_t bits =
		op_bits(word, 26, 1) << 11 | op_bits(word, 12, 3) << 8 | (word & 0xff);
	const uint32_t operation = op_bits(word, 21, 5);
	if (to == PC && operation == 0x0d) /* CMP */
		reader->cases = thumb_immediate(bits) + 1;
	else if (operation == 0x08 || operation == 0x0d) /* ADD, SUB */
		add_constant(reader, to, from, thumb_immediate(bits), operation == 0x0d);
	else if (operation == 0x10 || operation == 0x15) /* ADDW, SUBW */
		add_constant(reader, to, from, bits, operation == 0x15);
	else
		op_effect_write(&reader->effect, to);
}

static void read_wide_single(struct op_effect_reader *reader, uint32_t word)
{
	struct access access = access_of(word);
	const unsigned target = op_bits(word, 12, 4);
	const unsigned bytes = 1U << op_bits(word, 21, 2);
	if ((word & 0x01100000) == 0x01000000) {
		read_vector_access(&reader->effect, word);
	} else if (bytes == 8) {
		reader->instruction.flow = OP_FLOW_DATA;
	} else if (access.up || access.base == PC) {
		access.before = true;
		access.writes_back = false;
		if (target != PC || bytes == 4) /* not a preload */
			move_one(reader, access, op_bits(word, 0, 12), bytes, target, 0);
	} else if (op_bits(word, 11, 1)) {
		access.before = op_bits(word, 10, 1);
		access.up = op_bits(word, 9, 1);
		access.writes_back = op_bits(word, 8, 1);
		move_one(reader, access, op_bits(word, 0, 8), bytes, target, 0);
	} else if (access.loads) {
		op_effect_write(&reader->effect, target);
		if (target == PC && bytes == 4 && access.base + 1 == reader->constant_register)
			jump_by_words(reader, false);
	}
}

static void read_wide_several(struct op_effect_reader *reader, uint32_t word)
{
	struct op_stack_effect *effect = &reader->effect;
	const struct access access = access_of(word);
	if (!op_bits(word, 22, 1) && access.before == access.up)
		reader->instruction.flow = OP_FLOW_DATA;
	else if (!op_bits(word, 22, 1))
		move_list(effect, access, op_bits(word, 0, 16));
	else if (access.before || access.writes_back)
		move_one(reader, access, 4 * op_bits(word, 0, 8), 8, op_bits(word, 12, 4),
			 op_bits(word, 8, 4));
	else if ((word & 0xffffffe0) == 0xe8dff000) /* TBB, TBH */
		jump_by_table(effect, reader->instruction.vaddr + 4, 1 + op_bits(word, 4, 1), true);
	else /* exclusive loads and stores */
		op_effect_write(effect, op_bits(word, access.loads ? 12 : access.up ? 0 : 8, 4));
}

static void read_wide(struct op_effect_reader *reader, uint32_t word)
{
	struct op_stack_effect *effect = &reader->effect;
	switch (op_bits(word, 25, 4)) {
	case 0x4:
		read_wide_several(reader, word);
		break;
	case 0x5:
		if ((word & 0xffef70f0) == 0xea4f0000) /* MOV */
			op_effect_sum(effect, op_bits(word, 8, 4), op_bits(word, 0, 4), 0);
		op_effect_write(effect, op_bits(word, 8, 4));
		break;
	case 0x6:
	case 0x7:
		read_coprocessor(reader, word);
		break;
	case 0x8 ... 0xb:
		if (!op_bits(word, 15, 1))
			read_wide_immediate(reader, word);
		else if (reader->instruction.conditional && !effect->condition)
			effect->condition = (uint8_t)(1 + op_bits(word, 22, 4));
		break;
	case 0xc:
		read_wide_single(reader, word);
		break;
	case 0xd:
		op_effect_write(effect, op_bits(word, 8, 4));
		if (op_bits(word, 23, 2) == 3) /* a long product */
			op_effect_write(effect, op_bits(word, 12, 4));
		break;
	default:
		break;
	}
}

static void read_thumb(struct op_effect_reader *reader, uint32_t first, uint32_t second)
{
	const unsigned it = reader->it_state;
	if (it) {
		reader->effect.condition = (uint8_t)(it >> 4 == ALWAYS ? 0 : 1 + (it >> 4));
		reader->it_state = (uint8_t)(it & 7 ? (it & 0xe0) | (it << 1 & 0x1f) : 0);
	}
	if (op_thumb_bytes(first) == 2)
		read_narrow(reader, first);
	else
		read_wide(reader, first << 16 | second);
}

/* Halfwords, signed bytes and pairs. */
static void read_arm_extra_access(struct op_effect_reader *reader, uint32_t word)
{
	struct access access = access_of(word);
	const unsigned target = op_bits(word, 12, 4);
	const bool pair = !access.loads && op_bits(word, 6, 1);
	access.loads |= pair && !op_bits(word, 5, 1);
	access.writes_back |= !access.before;
	if (op_bits(word, 22, 1))
		move_one(reader, access, op_bits(word, 8, 4) << 4 | op_bits(word, 0, 4),
			 pair ? 8 : 2, target, (target + 1) % 16);
	else
		reader->effect.writes = (access.loads ? (pair ? 3U : 1U) << target : 0) |
					(unsigned)access.writes_back << access.base;
}

static void read_arm_computation(struct op_effect_reader *reader, uint32_t word)
{
	struct op_stack_effect *effect = &reader->effect;
	const unsigned to = op_bits(word, 12, 4);
	const unsigned from = op_bits(word, 16, 4);
	const unsigned operation = op_bits(word, 21, 4);
	const bool immediate = op_bits(word, 25, 1);
	if (!immediate && (word & 0x90) == 0x90) {
		if (word & 0x60)
			read_arm_extra_access(reader, word);
		else if (op_bits(word, 24, 1)) /* exclusive loads and stores */
			op_effect_write(effect, to);
		else /* products */
			effect->writes = 1U << from | op_bits(word, 23, 1) << to;
	} else if (operation >> 2 == 2 && op_bits(word, 20, 1)) { /* comparisons */
		reader->cases = immediate ? op_arm_immediate(word) + 1 : 0;
	} else if (operation >> 2 == 2 && !immediate && op_bits(word, 7, 1)) { /* short products */
		op_effect_write(effect, from);
	} else if (immediate && (operation == 2 || operation == 4)) {
		add_constant(reader, to, from, op_arm_immediate(word), operation == 2);
	} else if ((word & 0x0fef0ff0) == 0x01a00000) { /* MOV */
		add_constant(reader, to, op_bits(word, 0, 4), 0, false);
	} else {
		op_effect_write(effect, to);
	}
}

static void read_arm_single(struct op_effect_reader *reader, uint32_t word)
{
	struct op_stack_effect *effect = &reader->effect;
	struct access access = access_of(word);
	const unsigned target = op_bits(word, 12, 4);
	access.writes_back |= !access.before;
	if (!op_bits(word, 25, 1))
		move_one(reader, access, op_bits(word, 0, 12), op_bits(word, 22, 1) ? 1 : 4, target,
			 0);
	else if (op_bits(word, 4, 1)) /* media instructions, of which some multiply */
		op_effect_write(effect, op_bits(word, 23, 2) == 2 ? access.base : target);
	else if ((word & 0x0ffffff0) == 0x079ff100) /* ldr pc, [pc, rN, lsl #2] */
		jump_by_table(effect, literal_base(reader), 4, false);
	else
		effect->writes = (unsigned)access.loads << target | (unsigned)access.writes_back
									    << access.base;
}

static void read_arm(struct op_effect_reader *reader, uint32_t word)
{
	struct op_instruction *instruction = &reader->instruction;
	if (word >> 28 > ALWAYS) {
		if ((word & 0x0f100000) == 0x04000000)
			read_vector_access(&reader->effect, word);
		return;
	}
	reader->effect.condition = (uint8_t)(word >> 28 == ALWAYS ? 0 : 1 + (word >> 28));

	/* Before BLX, a call through a pointer was "mov lr, pc" and a jump. */
	if (op_instruction_branches(instruction) && reader->constant_register == LR + 1 &&
	    reader->constant == instruction->vaddr + 4) {
		instruction->flow = OP_FLOW_CALL;
		return;
	}
	switch (op_bits(word, 25, 3)) {
	case 0:
	case 1:
		read_arm_computation(reader, word);
		break;
	case 2:
	case 3:
		read_arm_single(reader, word);
		break;
	case 4:
		move_list(&reader->effect, access_of(word), op_bits(word, 0, 16));
		break;
	case 5:
		break;
	default:
		read_coprocessor(reader, word);
		break;
	}
}

static void read_effect(struct op_cursor *code, struct op_effect_reader *reader)
{
	struct op_instruction *instruction = &reader->instruction;
	const uint32_t word = op_code_word(code, 0);
	const uint32_t first = word & 0xffff;
	instruction->size = (uint8_t)(instruction->thumb ? op_thumb_bytes(first) : 4);

	/* For speed: these are half of all Thumb instructions, and none is a branch. */
	if (instruction->thumb && !instruction->guarded && first < 0xb000 && first >> 10 != 0x11)
		op_cursor_take(code, 2);
	else
		op_arch_arm.classify(code, instruction);
	if (instruction->thumb)
		read_thumb(reader, first, word >> 16);
	else
		read_arm(reader, word);
}

/* Nearly all Arm instructions have the condition "always". The commonest of them would be short
 * branches in Thumb, which seldom come in a row. */
static bool seems_arm(const struct op_cursor *code, size_t at)
{
	unsigned usual = 0;
	unsigned commonest = 0;
	for (size_t i = 0; i < 4; i++) {
		const uint32_t word = op_code_word(code, at + 4 * i);
		const uint32_t top = word >> 24;
		const bool branches = top % 16 == 0xa && top < 0xe0;
		usual += top >> 4 == ALWAYS || branches || top >> 1 == 0x7a;
		commonest += top >> 3 == 0x1c;
		if ((word & 0x0fffffff) == 0x012fff1e && usual >= i) /* bx lr */
			return true;
	}
	return usual >= 3 && commonest;
}

static bool is_wide_push(uint32_t first, uint32_t second)
{
	return (first == 0xe92d && second >> 13 == 2) || (first == 0xf84d && second == 0xed04);
}

/* A short load and then a wide push in Thumb look like an Arm push. */
static bool is_arm_push(const struct op_cursor *code, size_t at)
{
	const uint32_t word = op_code_word(code, at);
	return at % 4 == 0 && ((word & 0xffff6000) == 0xe92d4000 || word == 0xe52de004) &&
	       (!is_wide_push(word >> 16, op_code_half(code, at + 4)) || seems_arm(code, at));
}

/* Before its link register, a function may push variable arguments, or make room for a structure
 * that came partly in registers. */
static bool follows_arguments(const struct op_cursor *code, size_t at, bool thumb)
{
	for (size_t back = thumb ? 2 : 4; back <= 12; back += thumb ? 2 : 4) {
		const uint32_t half = op_code_half(code, at - back);
		const uint32_t word = op_code_word(code, at - back);
		if (thumb ? half >> 4 == 0xb40 || (half > 0xb080 && half <= 0xb084)
			  : word >> 4 == 0xe92d000 || word == 0xe52d3004 || word >> 8 == 0xe24dd0)
			return true;
	}
	return false;
}

static bool is_thumb_push(const struct op_cursor *code, size_t at)
{
	const uint32_t first = op_code_half(code, at);
	return first >> 8 == 0xb5 ||
	       (is_wide_push(first, op_code_half(code, at + 2)) && !is_arm_push(code, at - 2));
}

static enum op_start_likelihood starts_function(const struct op_cursor *code, size_t at)
{
	const bool thumb = is_thumb_push(code, at);
	return (thumb || is_arm_push(code, at)) && !follows_arguments(code, at, thumb)
		       ? OP_START_PROLOGUE
		       : OP_START_UNLIKELY;
}

static bool seems_thumb(const struct op_cursor *code, size_t at)
{
	return is_thumb_push(code, at) ||
	       !(is_arm_push(code, at) || seems_arm(code, at & ~(size_t)3));
}

const struct op_effect_decoder op_arm_effects = {
	.read = read_effect,
	.starts_function = starts_function,
	.seems_thumb = seems_thumb,
	.link_register = LR,
	.frame_registers = 1 << THUMB_FP | 1 << FP | 1 << IP,
	.kept_by_calls = 0xff0,
};
