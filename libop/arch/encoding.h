/* Inside pp/code: what each instruction set's bits say about control flow. libopcodes gives text
 * for all of them, but flow for hardly any. */
#pragma once

#include "libop/arch/instruction.h"
#include "libop/base/cursor.h"

/* Each fills in an instruction whose vaddr is set and whose other members are zero. The caller
 * takes the size from what was read, and the instruction as data if the cursor failed. */
void op_aarch64_classify(struct op_cursor *code, struct op_instruction *out);
void op_arm_classify(struct op_cursor *code, struct op_instruction *out);
void op_sh_classify(struct op_cursor *code, struct op_instruction *out);

/* *guarded is how many more instructions an IT makes conditional. */
void op_thumb_classify(struct op_cursor *code, unsigned *guarded, struct op_instruction *out);

/* Here the size is set too, and the cursor holds exactly the instruction. */
void op_x86_classify(struct op_cursor code, bool long_mode, struct op_instruction *out);

/* Whether these bytes compare something with a constant, as the check before a switch does. */
bool op_x86_compares_with(struct op_cursor code, uint32_t *constant);

/* `count` bits of a word, from bit `low` up. */
static inline uint32_t op_bits(uint32_t word, unsigned low, unsigned count)
{
	return word >> low & ((UINT32_C(1) << count) - 1);
}

/* A two's complement number of `bits` bits, widened for adding to an address. */
static inline uint64_t op_signed(uint32_t value, unsigned bits)
{
	const uint64_t sign = UINT64_C(1) << (bits - 1);
	return (value ^ sign) - sign;
}

static inline void op_set_direct(struct op_instruction *out, enum op_flow flow, uint64_t target)
{
	out->flow = (uint8_t)flow;
	out->direct = true;
	out->target = target;
}
