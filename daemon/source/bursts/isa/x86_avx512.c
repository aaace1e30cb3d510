/* AVX-512 is skipped, since its registers are not kept. Capstone 4 lacks much of it, so what an
 * instruction writes is told from its opcode. Mask registers and ZMM16 to ZMM31 are never known. */
#include "daemon/source/bursts/isa/x86.h"

enum implied_prefix {
	NONE,
	P_66,
	P_F3,
	P_F2,
};

struct fields {
	unsigned code; /* the map and the opcode, as 0x17f for 0F 7F */
	enum implied_prefix prefix;
	unsigned reg, rm, vvvv;
	bool wide, rm_is_register;
	unsigned vector_bytes;
};

static bool between(unsigned code, unsigned first, unsigned last)
{
	return code >= first && code <= last;
}

/* Whether ModRM's r/m field is the destination. */
static bool writes_rm(const struct fields *f)
{
	if (OP_IS_ANY(f->code, 0x111, 0x113, 0x117, 0x129, 0x12b, 0x17f, 0x1d6, 0x1e7, 0x263, 0x28a,
		      0x28b, 0x2a0, 0x2a1, 0x2a2, 0x2a3, 0x314, 0x315, 0x316, 0x317, 0x319, 0x31b,
		      0x31d, 0x339, 0x33b))
		return true;
	const bool narrows = between(f->code, 0x210, 0x235) && (f->code & 0xf) <= 5;
	return (narrows && f->prefix == P_F3) || (f->code == 0x17e && f->prefix == P_66);
}

/* 0 unless it is a plain move. A one-byte displacement counts in these units. */
static unsigned stored_bytes(const struct fields *f)
{
	if (f->code == 0x111)
		return f->prefix == P_F3 ? 4 : f->prefix == P_F2 ? 8 : f->vector_bytes;
	if (f->code == 0x17e)
		return f->wide ? 8 : 4;
	if (OP_IS_ANY(f->code, 0x129, 0x12b, 0x17f, 0x1e7))
		return f->vector_bytes;
	return OP_IS_ANY(f->code, 0x113, 0x117, 0x1d6) ? 8 : 0;
}

static struct op_place_set vector(unsigned number)
{
	return (struct op_place_set){ .vectors = number < 16 ? OP_X86_LANES(number, 15) : 0 };
}

static struct op_place_set general(unsigned number)
{
	return (struct op_place_set){ .general = OP_X86_GENERAL(number & 15) };
}

/* Where the destination is a mask register, the vector register of that number is given. */
static struct op_place_set written_registers(const struct fields *f)
{
	if (writes_rm(f))
		return f->code == 0x17e || between(f->code, 0x314, 0x317) ? general(f->rm)
									  : vector(f->rm);
	if (between(f->code, 0x12e, 0x12f))
		return (struct op_place_set){ .general = OP_X86_ALL_FLAGS };
	if (f->code == 0x1c5 || (f->prefix >= P_F3 && (between(f->code, 0x12c, 0x12d) ||
						       between(f->code, 0x178, 0x179))))
		return general(f->reg);
	return vector(between(f->code, 0x171, 0x173) ? f->vvvv : f->reg);
}

static void describe_evex(const uint8_t *evex, struct op_x86_encoding encoding,
			  struct op_x86_instruction *instruction)
{
	const unsigned first = ~(unsigned)evex[1];
	const unsigned modrm = evex[5];
	const struct fields f = {
		.code = (unsigned)encoding.map << 8 | encoding.opcode,
		.prefix = evex[2] & 3,
		.reg = (modrm >> 3 & 7) | (first >> 4 & 8) | (first & 16),
		.rm = (modrm & 7) | (first >> 2 & 24),
		.vvvv = (~(unsigned)evex[2] >> 3 & 15) | (evex[3] & 8 ? 0U : 16U),
		.wide = evex[2] >> 7,
		.rm_is_register = modrm >= 0xc0,
		.vector_bytes = 16U << (evex[3] >> 5 & 3),
	};
	if (!between(encoding.map, 1, 3) || !(evex[2] & 4) || between(f.code, 0x2e0, 0x2ff) ||
	    between(f.code, 0x249, 0x24b) || f.code == 0x3f0)
		return; /* half floats, and the integer and tile instructions of APX */
	if (f.rm_is_register || !writes_rm(&f)) {
		instruction->flows.main.writes = written_registers(&f);
		instruction->action = OP_X86_SKIP;
		return;
	}
	struct op_x86_operand *memory = &instruction->memory;
	memory->size = (uint8_t)stored_bytes(&f);
	memory->stores = true;
	if (modrm >> 6 == 1)
		memory->displacement *= memory->size;
	instruction->action = memory->size ? OP_X86_SKIP : OP_X86_REFUSE;
}

/* These are in VEX. */
static bool describe_mask_operation(const uint8_t *vex, uint8_t modrm,
				    struct op_x86_encoding encoding,
				    struct op_x86_instruction *instruction)
{
	const unsigned code = (unsigned)encoding.map << 8 | encoding.opcode;
	if (code == 0x193) /* KMOV to a general register */
		instruction->flows.main.writes =
			general((modrm >> 3 & 7U) | (vex[1] & 0x80 ? 0U : 8U));
	else if (between(code, 0x198, 0x199)) /* KORTEST, KTEST */
		instruction->flows.main.writes.general = OP_X86_ALL_FLAGS;
	else if (!between(code, 0x141, 0x14b) && !between(code, 0x190, 0x192) &&
		 !between(code, 0x330, 0x333))
		return false;
	instruction->action = code == 0x191 ? OP_X86_REFUSE : OP_X86_SKIP; /* KMOV to memory */
	return true;
}

bool op_x86_describe_avx512(const uint8_t bytes[OP_X86_LONGEST], struct op_x86_encoding encoding,
			    struct op_x86_instruction *instruction)
{
	const uint8_t *prefix = bytes + encoding.prefix_count;
	if (encoding.scheme == OP_X86_EVEX)
		describe_evex(prefix, encoding, instruction);
	else if (encoding.scheme != OP_X86_VEX ||
		 !describe_mask_operation(prefix, bytes[encoding.modrm_at], encoding, instruction))
		return false;
	return true;
}
