#include "libop/arch/encoding.h"

struct opcode {
	uint8_t byte;
	uint8_t rex;
	bool repeat;
	bool narrow; /* 16-bit operands */
};

static struct opcode read_opcode(struct op_cursor *code, bool long_mode)
{
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
					    0x66, 0x67, 0xf0, 0xf2, 0xf3 };
	struct opcode opcode = { 0 };
	for (;;) {
		opcode.byte = op_cursor_u8(code);
		if (long_mode && opcode.byte >> 4 == 4)
			opcode.rex = opcode.byte;
		else if (!memchr(prefixes, opcode.byte, sizeof prefixes))
			return opcode;
		opcode.repeat |= opcode.byte == 0xf3;
		opcode.narrow |= opcode.byte == 0x66;
	}
}

/* All that is left of the instruction, as a signed number. */
static uint64_t read_displacement(struct op_cursor *code)
{
	if (code->left == 1)
		return op_signed(op_cursor_u8(code), 8);
	if (code->left == 2)
		return op_signed(op_cursor_u16(code), 16);
	return op_signed(op_cursor_u32(code), 32);
}

static void branch(struct op_cursor *code, enum op_flow flow, struct op_instruction *out)
{
	const uint64_t mask = code->left == 2 ? UINT16_MAX : UINT64_MAX;
	op_set_direct(out, flow, (op_instruction_end(out) + read_displacement(code)) & mask);
}

static void classify_escaped(struct op_cursor *code, struct op_instruction *out)
{
	const uint8_t byte = op_cursor_u8(code);
	if (byte >> 4 == 8) {
		branch(code, OP_FLOW_JUMP, out);
		out->conditional = true;
	} else if (byte == 0x1f) {
		out->flow = OP_FLOW_NOP;
	} else if (byte == 0x0b || byte == 0xb9) { /* UD2, UD1 */
		out->flow = OP_FLOW_TRAP;
	}
}

/* Opcode FF. The form TABLE(,%reg,8) names its table. */
static void classify_indirect(struct op_cursor *code, struct op_instruction *out)
{
	const uint8_t modrm = op_cursor_u8(code);
	const uint32_t operation = op_bits(modrm, 3, 3);
	if (operation == 2 || operation == 3)
		out->flow = OP_FLOW_CALL;
	else if (operation == 4 || operation == 5)
		out->flow = OP_FLOW_JUMP;
	if (modrm == 0x24 && (op_cursor_u8(code) & 0xc7) == 0xc5)
		out->target = read_displacement(code);
}

static void classify_plain(struct op_cursor *code, struct opcode opcode, struct op_instruction *out)
{
	switch (opcode.byte) {
	case 0x0f:
		classify_escaped(code, out);
		break;
	case 0xff:
		classify_indirect(code, out);
		break;
	case 0xe8:
		branch(code, OP_FLOW_CALL, out);
		break;
	case 0xe9:
	case 0xeb:
		branch(code, OP_FLOW_JUMP, out);
		break;
	case 0xc2:
	case 0xc3:
	case 0xca:
	case 0xcb:
	case 0xcf:
		out->flow = OP_FLOW_RETURN;
		break;
	case 0xcc:
		out->flow = OP_FLOW_TRAP;
		break;
	case 0x90: /* also PAUSE, and XCHG with %r8 */
		out->flow = opcode.repeat || opcode.rex & 1 ? OP_FLOW_NEXT : OP_FLOW_NOP;
		break;
	case 0x8d: /* LEA from %rip */
		if (opcode.rex && (op_cursor_u8(code) & 0xc7) == 0x05)
			out->target = op_instruction_end(out) + read_displacement(code);
		break;
	default:
		break;
	}
}

void op_x86_classify(struct op_cursor code, bool long_mode, struct op_instruction *out)
{
	const struct opcode opcode = read_opcode(&code, long_mode);
	if (opcode.byte >> 4 == 7 || (opcode.byte & 0xfc) == 0xe0) { /* Jcc; LOOP, JCXZ */
		branch(&code, OP_FLOW_JUMP, out);
		out->conditional = true;
	} else {
		classify_plain(&code, opcode, out);
	}
	if (!long_mode)
		out->target = (uint32_t)out->target;
}

bool op_x86_compares_with(struct op_cursor code, uint32_t *constant)
{
	const struct opcode opcode = read_opcode(&code, true);
	const bool grouped = opcode.byte == 0x80 || opcode.byte == 0x81 || opcode.byte == 0x83;
	if (grouped ? op_bits(op_cursor_u8(&code), 3, 3) != 7 : (opcode.byte & 0xfe) != 0x3c)
		return false;
	size_t bytes = 1;
	if (opcode.byte == 0x81 || opcode.byte == 0x3d)
		bytes = opcode.narrow ? 2 : 4;
	op_cursor_take(&code, code.left - bytes);
	*constant = 0;
	for (size_t i = 0; i < bytes; i++)
		*constant |= (uint32_t)op_cursor_u8(&code) << 8 * i;
	return !code.failed;
}
