#include "libop/arch/x86_decode.h"

#include "libop/arch/encoding.h"

/* What follows each opcode, in rows of 16:
 *
 *	.  nothing          m  ModRM           p  it is a prefix      x  it is invalid
 *	b  a byte           B  ModRM, a byte   w  two bytes           e  three bytes
 *	z  2 or 4 bytes     Z  ModRM, those    v  2, 4 or 8 bytes     a  an address
 *	d  4 bytes          t  ModRM, and an immediate if it is TEST */
static const char one_byte_forms[] = "mmmmbzxxmmmmbzx."
				     "mmmmbzxxmmmmbzxx"
				     "mmmmbzpxmmmmbzpx"
				     "mmmmbzpxmmmmbzpx"
				     "................"
				     "................"
				     "xxxmppppzZbB...."
				     "bbbbbbbbbbbbbbbb"
				     "BZxBmmmmmmmmmmmm"
				     "..........x....."
				     "aaaa....bz......"
				     "bbbbbbbbvvvvvvvv"
				     "BBw.xxBZe.xx.bxx"
				     "mmmmxxx.mmmmmmmm"
				     "bbbbxxxxddxbxxxx"
				     "pxpp..tt......mm";
static const char escaped_forms[] = "mmmmx.xxxxx.xm.B"
				    "mmmmmmmmmmmmmmmm"
				    "xxxxxxxxmmmmmmmm"
				    "x.x..xxxxxxxxxxx"
				    "mmmmmmmmmmmmmmmm"
				    "mmmmmmmmmmmmmmmm"
				    "mmmmmmmmmmmmmmmm"
				    "BBBBmmm.mmmmmmmm"
				    "dddddddddddddddd"
				    "mmmmmmmmmmmmmmmm"
				    "...mBmmm..xmBmmm"
				    "mmmmmmmmmmBmmmmm"
				    "mmBmBBBm........"
				    "mmmmmmmmmmmmmmmm"
				    "mmmmmmmmmmmmmmmm"
				    "mmmmmmmmmmmmmmmm";

enum {
	REX = 0x40,
	REX_W = 8,
	REX_R = 4,
	REX_X = 2,
	REX_B = 1
};

unsigned op_x86_operand_bytes(const struct op_cursor *code, size_t at)
{
	const uint8_t modrm = at < code->left ? code->at[at] : 0;
	const unsigned mod = modrm >> 6;
	const bool has_sib = mod != 3 && modrm % 8 == 4;
	const unsigned base = has_sib ? op_code_half(code, at) >> 8 & 7 : modrm % 8;
	return 1U + has_sib + (mod == 1 ? 1U : mod == 2 || (mod == 0 && base == 5) ? 4U : 0);
}

static int32_t take_signed(struct op_cursor *code, unsigned bytes)
{
	const uint8_t *at = op_cursor_take(code, bytes);
	if (!at || (bytes != 1 && bytes != 4))
		return 0;
	return (int32_t)(bytes == 1 ? (uint32_t)op_signed(*at, 8)
				    : op_code_word(&(struct op_cursor){ .at = at, .left = 4 }, 0));
}

static void take_operands(struct op_cursor *code, struct op_x86_parts *out)
{
	unsigned rest = op_x86_operand_bytes(code, 0) - 1;
	const uint8_t modrm = op_cursor_u8(code);
	out->is_register = modrm >> 6 == 3;
	out->reg = (uint8_t)(op_bits(modrm, 3, 3) | (out->rex & REX_R ? 8 : 0));
	out->rm = (uint8_t)(modrm % 8 | (out->rex & REX_B ? 8 : 0));
	if (out->is_register)
		return;
	unsigned base = out->rm;
	bool indexed = false;
	if (modrm % 8 == 4) {
		const uint8_t sib = op_cursor_u8(code);
		base = (base & 8) | sib % 8;
		indexed = op_bits(sib, 3, 3) != 4 || (out->rex & REX_X);
		rest--;
	}
	out->displacement = take_signed(code, rest);
	if (!indexed && !out->odd_address && (modrm >> 6 || base % 8 != 5))
		out->base = (uint8_t)base;
}

/* VEX, EVEX or XOP, after its first byte. Its register bits are inverted. */
static void take_vector_prefix(struct op_cursor *code, uint8_t first, struct op_x86_parts *out)
{
	const uint8_t second = op_cursor_u8(code);
	const uint8_t last = first == 0xc5 ? second & 0x7f : op_cursor_u8(code);
	out->is_vector = true;
	out->map = first == 0xc5 ? 1 : second & (first == 0x62 ? 7 : 0x1f);
	out->rex = (uint8_t)(REX | ((second ^ 0xff) >> 5 & (first == 0xc5 ? REX_R : 7)) |
			     (last >> 7 ? REX_W : 0));
	out->vvvv = (uint8_t)op_bits(last ^ 0xffU, 3, 4);
	out->repeats = last % 4 == 2;
	op_cursor_take(code, first == 0x62);
}

/* Gives its form. */
static char take_opcode(struct op_cursor *code, struct op_x86_parts *out)
{
	uint8_t byte = op_cursor_u8(code);
	for (unsigned count = 0; one_byte_forms[byte] == 'p' && count < 14; count++) {
		out->narrow |= byte == 0x66;
		out->repeats |= byte == 0xf3;
		out->odd_address |= byte == 0x64 || byte == 0x65 || byte == 0x67;
		byte = op_cursor_u8(code);
	}
	if (byte >> 4 == 4) {
		out->rex = byte;
		byte = op_cursor_u8(code);
	}
	const uint8_t next = code->left ? code->at[0] : 0;
	if (byte == 0xc4 || byte == 0xc5 || byte == 0x62 || (byte == 0x8f && (next & 0x38))) {
		take_vector_prefix(code, byte, out);
	} else if (byte == 0x0f) {
		out->map = next == 0x38 ? 2 : next == 0x3a ? 3 : 1;
		op_cursor_take(code, out->map > 1);
	} else {
		out->opcode = byte;
		return one_byte_forms[byte];
	}
	out->opcode = op_cursor_u8(code);
	switch (out->map) {
	case 1:
		return escaped_forms[out->opcode];
	case 3:
	case 8:
		return 'B';
	case 2:
	case 5:
	case 6:
	case 9:
		return 'm';
	default:
		return 'x';
	}
}

static unsigned immediate_bytes(char form, const struct op_x86_parts *parts)
{
	const unsigned usual = parts->narrow && !(parts->rex & REX_W) ? 2 : 4;
	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'd':
		return 4;
	case 'z':
	case 'Z':
		return usual;
	case 'v':
		return parts->rex & REX_W ? 8 : usual;
	case 'a':
		return 8;
	case 't':
		return parts->reg % 8 > 1 ? 0 : parts->opcode % 2 ? usual : 1;
	default:
		return 0;
	}
}

bool op_x86_take_apart(struct op_cursor *code, struct op_x86_parts *out)
{
	const size_t before = code->left;
	*out = (struct op_x86_parts){ .base = OP_X86_NO_BASE };
	const char form = take_opcode(code, out);
	if (form == 'm' || form == 'B' || form == 'Z' || form == 't')
		take_operands(code, out);
	out->immediate = take_signed(code, immediate_bytes(form, out));
	return !code->failed && before - code->left <= OP_MOST_INSTRUCTION_BYTES && form != 'x' &&
	       form != 'p';
}
