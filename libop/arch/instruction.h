/* One decoded instruction: how long it is, and where control goes after it. An architecture's
 * `classify` fills it in, and pp/code builds listings and flow graphs from it. Plain data. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define OP_MOST_INSTRUCTION_BYTES 15 /* x86's limit */

enum op_flow {
	OP_FLOW_NEXT, /* on to the next instruction; system calls too */
	OP_FLOW_NOP,  /* the same, and of a kind that compilers pad with */
	OP_FLOW_JUMP,
	OP_FLOW_CALL,
	OP_FLOW_RETURN,
	OP_FLOW_TRAP, /* nothing runs after it */
	OP_FLOW_DATA, /* no instruction: a literal pool, a table, or bytes that do not decode */
};

struct op_instruction {
	uint64_t vaddr;
	uint64_t target; /* if `direct`; otherwise an address of data that it names, or 0 */
	uint8_t size;
	uint8_t flow;          /* enum op_flow */
	uint8_t literal_bytes; /* SH: it loads this much from `target`, among the code */
	bool direct;           /* a jump or call to `target`, which has no Thumb bit */
	bool conditional;      /* a jump, call or return that may go on instead */
	bool delayed;          /* SH: the next instruction runs before control moves */
	bool thumb;
	uint8_t guarded; /* Thumb: how many more instructions an IT makes conditional */
};

static inline uint64_t op_instruction_end(const struct op_instruction *instruction)
{
	return instruction->vaddr + instruction->size;
}

static inline bool op_instruction_branches(const struct op_instruction *instruction)
{
	return instruction->flow == OP_FLOW_JUMP || instruction->flow == OP_FLOW_CALL ||
	       instruction->flow == OP_FLOW_RETURN;
}

/* Whether the next instruction can follow this one, counting a call as coming back. */
static inline bool op_instruction_goes_on(const struct op_instruction *instruction)
{
	return instruction->conditional || instruction->flow == OP_FLOW_NEXT ||
	       instruction->flow == OP_FLOW_NOP || instruction->flow == OP_FLOW_CALL;
}
