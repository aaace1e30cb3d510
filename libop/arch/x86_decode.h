/* Takes an x86-64 instruction apart: its length, opcode and operands, but not its meaning. */
#pragma once

#include "libop/base/cursor.h"

#define OP_X86_NO_BASE 0xff

/* Registers are numbered as instructions encode them. */
struct op_x86_parts {
	uint8_t map; /* 0; 1 for 0F; 2 for 0F 38; 3 for 0F 3A; and those of EVEX and XOP */
	uint8_t opcode;
	uint8_t rex;      /* or what a VEX or EVEX prefix has in its place; else 0 */
	bool is_vector;   /* it has one of those */
	uint8_t vvvv;     /* and this is its extra register */
	bool narrow;      /* 16-bit operands */
	bool repeats;     /* F3 */
	bool odd_address; /* of another size, or in another segment */

	bool is_register; /* the ModRM byte names `rm`, and not memory */
	uint8_t reg, rm;
	uint8_t base; /* of memory at just base + displacement, or OP_X86_NO_BASE */
	int32_t displacement;
	int32_t immediate; /* if it has 1 or 4 bytes */
};

/* Steps over one instruction. False if there is none. */
bool op_x86_take_apart(struct op_cursor *code, struct op_x86_parts *out);

/* The size of a ModRM byte at `at` and of what it brings. */
unsigned op_x86_operand_bytes(const struct op_cursor *code, size_t at);
