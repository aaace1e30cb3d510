#include "libop/arch/x86_effect.h"

#include "libop/arch/encoding.h"
#include "libop/arch/x86_decode.h"

/* As instructions number them. */
enum {
	AX,
	CX,
	DX,
	BX,
	SP,
	BP,
	SI,
	DI,
	R11 = 11,
	NO_LINK_REGISTER = 31,
	WORD_BYTES = 8,
};

/* The general registers that each opcode writes, in rows of 16:
 *
 *	.  none      a  AX       d  AX and DX    s  those of a string     *  AX to DX, and R11
 *	G  ModRM's reg     E  its rm     X  both     O  the one in the opcode
 *	g, e, x, o  the same, as bytes */
static const char one_byte_writes[] = "eEgGaa..eEgGaa.."
				      "eEgGaa..eEgGaa.."
				      "eEgGaa..eEgGaa.."
				      "eEgGaa.........."
				      "OOOOOOOOOOOOOOOO"
				      "........OOOOOOOO"
				      "...G.....G.G...."
				      "................"
				      "eE.E..xXeEgGEG.E"
				      ".OOOOOOOad.....a"
				      "aa..ssss..ssssss"
				      "ooooooooOOOOOOOO"
				      "eE....eE.....a.."
				      "eEeE...a........"
				      "sss............."
				      "......eE......eE";
static const char escaped_writes[] = ".*...*.........."
				     "................"
				     "............GG.."
				     ".d.d............"
				     "GGGGGGGGGGGGGGGG"
				     "G..............."
				     "................"
				     "..............E."
				     "................"
				     "eeeeeeeeeeeeeeee"
				     "..*.EE.....EEE.G"
				     "xX.E..GGG.EEGGGG"
				     "xX...G.*OOOOOOOO"
				     ".......G........"
				     "................"
				     "................";

struct decoding {
	struct op_x86_parts parts;
	struct op_stack_effect *effect;
};

static unsigned dwarf_number(unsigned number)
{
	static const uint8_t numbers[] = { 0, 2, 1, 3, 7, 6, 4, 5 };
	return number < 8 ? numbers[number] : number;
}

static char writes_of(const struct op_x86_parts *parts)
{
	const unsigned operation = parts->reg % 8;
	const uint8_t opcode = parts->opcode;
	if (parts->map == 0) {
		const bool compares = opcode >> 2 == 0x20 && operation == 7;
		if (compares || (opcode >= 0xfe && operation > 1))
			return '.';
		if (opcode >> 1 == 0x7b && operation / 2 != 1) /* TEST; MUL, DIV */
			return operation < 2 ? '.' : 'd';
		return one_byte_writes[opcode];
	}
	if (parts->map == 2)
		return opcode >= 0xf0 ? 'G' : '.';
	if (parts->map == 3)
		return opcode == 0xf0 ? 'G' : opcode >> 2 == 5 ? 'E' : '.';
	if (parts->is_vector && (opcode >> 4 == 4 || opcode >> 4 == 9)) /* of masks */
		return opcode == 0x93 ? 'G' : '.';
	if (parts->map != 1 || (opcode == 0x7e && parts->repeats) ||
	    (opcode == 0xba && operation == 4))
		return '.';
	return escaped_writes[opcode];
}

static void note_writes(const struct decoding *in)
{
	const struct op_x86_parts *parts = &in->parts;
	const char kind = writes_of(parts);
	const unsigned in_opcode = parts->opcode % 8 | (parts->rex & 1U) << 3;
	uint32_t set = 0;
	switch (kind | 0x20) {
	case 'a':
		set = 1 << AX;
		break;
	case 'd':
		set = 1 << AX | 1 << DX;
		break;
	case 's':
		set = 1 << AX | 1 << CX | 1 << SI | 1 << DI;
		break;
	case '*':
		set = 1 << AX | 1 << CX | 1 << DX | 1 << R11 | (parts->opcode == 0xa2) << BX;
		break;
	case 'o':
		set = 1U << in_opcode | (!parts->map && parts->opcode >> 3 == 0x12 ? 1U << AX : 0);
		break;
	case 'g':
		set = 1U << parts->reg;
		break;
	case 'x':
		set = 1U << parts->reg; /* fall through */
	case 'e':
		set |= (unsigned)parts->is_register << parts->rm;
		break;
	default:
		break;
	}
	if (!parts->rex && (kind == 'g' || kind == 'e' || kind == 'x' || kind == 'o'))
		set = (set | set >> 4) & 15; /* AH to BH */
	if (parts->is_vector && parts->map == 2 && (parts->opcode == 0xf3 || parts->opcode == 0xf6))
		set = (parts->opcode == 0xf6 ? set : 0) | 1U << parts->vvvv; /* BLSR; MULX */
	for (; set; set &= set - 1)
		op_effect_write(in->effect, dwarf_number((unsigned)__builtin_ctz(set)));
}

static void sum(const struct decoding *in, unsigned to, unsigned from, int32_t addend)
{
	op_effect_sum(in->effect, dwarf_number(to), dwarf_number(from), addend);
}

static void move(const struct decoding *in, unsigned number, bool loads, unsigned base,
		 int32_t offset)
{
	in->effect->base = (uint8_t)dwarf_number(base);
	in->effect->loads = loads;
	op_effect_move(in->effect, dwarf_number(number), offset);
}

/* MOV, LEA, ADD and SUB of whole registers. */
static void note_arithmetic(const struct decoding *in)
{
	const struct op_x86_parts *parts = &in->parts;
	const bool loads = parts->opcode == 0x8b;
	const bool has_base = parts->base != OP_X86_NO_BASE;
	if ((parts->opcode == 0x89 || loads) && parts->is_register)
		sum(in, loads ? parts->reg : parts->rm, loads ? parts->rm : parts->reg, 0);
	else if ((parts->opcode == 0x89 || loads) && has_base)
		move(in, parts->reg, loads, parts->base, parts->displacement);
	else if (parts->opcode == 0x8d && has_base)
		sum(in, parts->reg, parts->base, parts->displacement);
	else if ((parts->opcode | 2) == 0x83 && parts->is_register && parts->reg % 8 == 0)
		sum(in, parts->rm, parts->rm, parts->immediate);
	else if ((parts->opcode | 2) == 0x83 && parts->is_register && parts->reg % 8 == 5)
		sum(in, parts->rm, parts->rm, (int32_t) - (uint32_t)parts->immediate);
}

static void note_pushes(const struct decoding *in, struct op_instruction *instruction)
{
	const struct op_x86_parts *parts = &in->parts;
	const uint8_t opcode = parts->opcode;
	const int32_t bytes = parts->narrow ? 2 : WORD_BYTES;
	if (opcode >> 4 == 5) {
		const bool pops = opcode >= 0x58;
		move(in, opcode % 8 | (parts->rex & 1U) << 3, pops, SP, pops ? 0 : -bytes);
		sum(in, SP, SP, pops ? bytes : -bytes);
	} else if (opcode == 0xc2 || opcode == 0xc3) {
		move(in, OP_EFFECT_PC, true, SP, 0);
		sum(in, SP, SP, WORD_BYTES);
	} else if (opcode == 0xc9) { /* LEAVE */
		move(in, BP, true, BP, 0);
		op_effect_write(in->effect, dwarf_number(BP));
		sum(in, SP, BP, bytes);
	} else if (opcode == 0xe8 &&
		   !parts->immediate) { /* a call that only gets its own address */
		instruction->flow = OP_FLOW_NEXT;
		sum(in, SP, SP, -bytes);
	} else if ((opcode | 2) == 0x6a || opcode == 0x9c ||
		   (opcode == 0xff && parts->reg % 8 == 6)) {
		in->effect->pushes_memory =
			parts->base != OP_X86_NO_BASE && parts->displacement == -bytes;
		in->effect->base = (uint8_t)dwarf_number(parts->base % 16);
		sum(in, SP, SP, -bytes);
	} else if (opcode == 0x8f || opcode == 0x9d) {
		sum(in, SP, SP, bytes);
	} else if (opcode == 0xf4) { /* HLT */
		instruction->flow = OP_FLOW_TRAP;
	} else if (opcode == 0xc8 || (!opcode && !parts->reg && !parts->rm)) {
		instruction->flow = OP_FLOW_DATA; /* ENTER is as unlikely as zeroes */
	}
}

static void read_effect(struct op_cursor *code, struct op_effect_reader *reader)
{
	struct op_instruction *instruction = &reader->instruction;
	struct op_cursor bytes = *code;
	struct decoding in = { .effect = &reader->effect };
	if (code->left && code->at[0] == 0xf0) { /* glibc jumps over LOCK, so it counts by itself */
		op_cursor_take(code, instruction->size = 1);
		return;
	}
	if (!op_x86_take_apart(code, &in.parts)) {
		instruction->flow = OP_FLOW_DATA;
		return;
	}
	bytes.left -= code->left;
	instruction->size = (uint8_t)bytes.left;
	op_arch_x86_64.classify(&bytes, instruction);
	note_writes(&in);
	if (in.parts.map)
		return;
	if (in.parts.rex & 8)
		note_arithmetic(&in);
	note_pushes(&in, instruction);
}

static uint8_t byte_at(const struct op_cursor *code, size_t at)
{
	return at < code->left ? code->at[at] : 0;
}

/* After the end of a function or padding, it is aligned or begins to make a frame. */
static enum op_start_likelihood starts_function(const struct op_cursor *code, size_t at)
{
	const uint8_t last = byte_at(code, at - 1);
	const bool follows_end =
		last == 0xc3 || byte_at(code, at - 2) == 0xeb || byte_at(code, at - 5) >> 1 == 0x74;
	const uint32_t first = op_code_word(code, at);
	const bool pushes =
		(uint8_t)first == 0x53 || (uint8_t)first == 0x55 || (first & 0xfcff) == 0x5441;
	const bool likely =
		at % 16 ? follows_end && pushes
			: follows_end || pushes || last == 0x90 || last == 0xcc || !last;
	return likely ? OP_START_LIKELY : OP_START_UNLIKELY;
}

/* Nothing says where instructions start, so every byte is tried. */
void op_x86_mark_returns(struct op_cursor code, struct op_return_marks marks)
{
	for (size_t at = 0; at < code.left; at++)
		if (code.at[at] == 0xe8)
			op_mark_return(marks, at + 5);
		else if (code.at[at] == 0xff && op_bits(byte_at(&code, at + 1), 3, 3) == 2)
			op_mark_return(marks, at + 1 + op_x86_operand_bytes(&code, at + 1));
}

const struct op_effect_decoder op_x86_64_effects = {
	.read = read_effect,
	.starts_function = starts_function,
	.link_register = NO_LINK_REGISTER,
	.frame_registers = 0xffff,
	.kept_by_calls = 0xf048,
	.call_alignment = 16,
};
