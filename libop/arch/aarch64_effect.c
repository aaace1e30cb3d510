#include "libop/arch/aarch64_effect.h"

#include "libop/arch/encoding.h"

enum {
	FP = 29,
	LR = 30,
	SP = 31, /* to most instructions it is the zero register */
};

static void write_unless_zero(struct op_stack_effect *effect, unsigned number)
{
	if (number != SP)
		op_effect_write(effect, number);
}

/* The size of a large frame is put in a register first. */
static void note_constant(struct op_effect_reader *reader, uint32_t word)
{
	const unsigned to = op_bits(word, 0, 5);
	const unsigned shift = 16 * op_bits(word, 21, 2);
	const uint64_t part = (uint64_t)op_bits(word, 5, 16) << shift;
	const unsigned operation = op_bits(word, 29, 2);
	if (operation == 2) { /* MOVZ */
		reader->constant_register = (uint8_t)(to + 1);
		reader->constant = part;
	} else if (operation == 3 && reader->constant_register == to + 1) { /* MOVK */
		reader->constant = (reader->constant & ~(UINT64_C(0xffff) << shift)) | part;
	}
}

static void add_or_subtract(struct op_stack_effect *effect, uint32_t word, uint32_t amount)
{
	op_effect_sum(effect, op_bits(word, 0, 5), op_bits(word, 5, 5),
		      (int32_t)(op_bits(word, 30, 1) ? -amount : amount));
}

static void read_computation(struct op_effect_reader *reader, uint32_t word)
{
	struct op_stack_effect *effect = &reader->effect;
	const unsigned to = op_bits(word, 0, 5);
	const bool adds_register = (word & 0xbfe00000) == 0x8b200000;
	const bool masks = (word & 0x1f800000) == 0x12000000 && op_bits(word, 29, 2) != 3;
	if ((word & 0xbf800000) == 0x91000000)
		add_or_subtract(effect, word, op_bits(word, 10, 12) << 12 * op_bits(word, 22, 1));
	else if (adds_register && op_bits(word, 10, 6) == 0x18 &&
		 op_bits(word, 16, 5) + 1 == reader->constant_register)
		add_or_subtract(effect, word, (uint32_t)reader->constant);
	else if (adds_register || masks)
		op_effect_write(effect, to);
	else if ((word & 0x1fe00000) != 0x1a400000) /* CCMP has flags in that field */
		write_unless_zero(effect, to);
}

static void move(struct op_stack_effect *effect, unsigned number, int32_t offset, bool whole)
{
	if (effect->loads)
		write_unless_zero(effect, number);
	if (whole && (number == FP || number == LR))
		op_effect_move(effect, number, offset);
}

/* Gives the offset at which the access starts. The modes are 1 to step after it, and 3 before. */
static int32_t begin_access(struct op_stack_effect *effect, unsigned mode, int32_t offset)
{
	if (mode % 2)
		op_effect_sum(effect, effect->base, effect->base, offset);
	return mode == 1 ? 0 : offset;
}

static void read_pair(struct op_stack_effect *effect, uint32_t word)
{
	const bool vector = op_bits(word, 26, 1);
	const unsigned size = op_bits(word, 30, 2);
	const int32_t bytes = 4 << (vector ? size : size / 2);
	const int32_t offset = begin_access(effect, op_bits(word, 23, 2),
					    (int32_t)op_signed(op_bits(word, 15, 7), 7) * bytes);
	if (vector)
		return;
	move(effect, op_bits(word, 0, 5), offset, bytes == 8);
	move(effect, op_bits(word, 10, 5), offset + bytes, bytes == 8);
}

static void read_single(struct op_stack_effect *effect, uint32_t word)
{
	const bool whole = op_bits(word, 30, 2) == 3;
	const bool scaled = op_bits(word, 24, 1);
	const bool indexed = !scaled && op_bits(word, 21, 1);
	int32_t offset = (int32_t)op_bits(word, 10, 12) * 8;
	if (!scaled && !indexed)
		offset = begin_access(effect, op_bits(word, 10, 2),
				      (int32_t)op_signed(op_bits(word, 12, 9), 9));
	effect->loads = op_bits(word, 22, 2);
	if (!op_bits(word, 26, 1) && !(whole && op_bits(word, 23, 1))) /* not a prefetch */
		move(effect, op_bits(word, 0, 5), offset, whole && !indexed);
}

static void read_access(struct op_effect_reader *reader, uint32_t word)
{
	struct op_stack_effect *effect = &reader->effect;
	const bool vector = op_bits(word, 26, 1);
	effect->base = (uint8_t)op_bits(word, 5, 5);
	effect->loads = op_bits(word, 22, 1);
	if (op_bits(word, 28, 2) == 2) {
		read_pair(effect, word);
	} else if (op_bits(word, 28, 2) == 3) {
		read_single(effect, word);
	} else if ((word & 0x3b000000) == 0x18000000) { /* a literal */
		effect->data_vaddr =
			reader->instruction.vaddr + op_signed(op_bits(word, 5, 19), 19) * 4;
		effect->literal_bytes = (uint8_t)(4 << (op_bits(word, 30, 2) & (vector ? 3 : 1)));
		if (!vector)
			write_unless_zero(effect, op_bits(word, 0, 5));
	} else if (vector && op_bits(word, 23, 1)) { /* structures, stepping the base */
		op_effect_write(effect, effect->base);
	} else if (!vector && effect->loads) { /* exclusive, or ordered */
		write_unless_zero(effect, op_bits(word, 0, 5));
	}
}

/* "stp x29, x30, [sp, #n]", or any push of x30. */
static bool saves_link(uint32_t word)
{
	const bool pushes_pair = (word & 0xffe003e0) == 0xa9a003e0;
	return (word & 0xff407fff) == 0xa9007bfd || (word & 0xfff00fff) == 0xf8100ffe ||
	       (pushes_pair && (op_bits(word, 0, 5) == LR || op_bits(word, 10, 5) == LR));
}

static void read_effect(struct op_cursor *code, struct op_effect_reader *reader)
{
	struct op_stack_effect *effect = &reader->effect;
	const uint32_t word = op_code_word(code, 0);
	op_arch_aarch64.classify(code, &reader->instruction);
	reader->instruction.size = 4;
	effect->saves_link = saves_link(word);
	if (word >> 10 == 0x3597c0 && op_bits(word, 5, 5) != LR) /* RET through another register */
		reader->instruction.flow = OP_FLOW_JUMP;
	else if (op_bits(word, 26, 3) == 4 || op_bits(word, 25, 3) == 5)
		read_computation(reader, word);
	else if ((word & 0x0a000000) == 0x08000000)
		read_access(reader, word);
	else if ((word & 0xffa0f800) == 0x04205000) /* ADDVL and ADDPL, by the size of a vector */
		op_effect_write(effect, op_bits(word, 0, 5));
	else if (word >> 16 && op_bits(word, 25, 4) < 4 && op_bits(word, 25, 4) != 2 &&
		 word >> 31 == 0)
		reader->instruction.flow = OP_FLOW_DATA;

	if ((word & 0x1f800000) == 0x12800000 && op_bits(word, 29, 2) >= 2)
		note_constant(reader, word);
	else if (reader->constant_register &&
		 (effect->writes >> (reader->constant_register - 1) & 1))
		reader->constant_register = 0;
}

static bool lowers_sp(uint32_t word)
{
	return (word & 0xff8003ff) == 0xd10003ff || (word & 0xffe0ffff) == 0xcb2063ff ||
	       (word & 0x3be003e0) == 0x29a003e0 || (word & 0x3b700fe0) == 0x38100fe0;
}

static enum op_start_likelihood starts_function(const struct op_cursor *code, size_t at)
{
	const uint32_t word = op_code_word(code, at);
	if (!lowers_sp(word))
		return OP_START_UNLIKELY;
	for (size_t back = 4; back <= 16; back += 4)
		if (lowers_sp(op_code_word(code, at - back)))
			return OP_START_UNLIKELY;
	return saves_link(word) ? OP_START_PROLOGUE : OP_START_LIKELY;
}

const struct op_effect_decoder op_aarch64_effects = {
	.read = read_effect,
	.starts_function = starts_function,
	.link_register = LR,
	.frame_registers = 1U << FP,
	.kept_by_calls = 0x3ff80000,
};
