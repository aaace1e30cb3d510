/* What one instruction does to the stack and to the registers that locate a frame. Each instruction
 * set has a decoder that fills this in, and libop/unwind/derive follows the result through a
 * function to make unwind rules where there are no tables. Registers have DWARF's numbers. */
#pragma once

#include "libop/arch/instruction.h"
#include "libop/base/cursor.h"

#define OP_EFFECT_PC 63 /* in `moved`: loading it is a return */
#define OP_EFFECT_MOST_MOVED 4

/* In order: `moved` takes place, then `sum`, and then the rest of `writes` is unknown. */
struct op_stack_effect {
	uint32_t writes; /* a bit for each general register that changes */

	/* to = from + addend. A push or a pop is a sum too. */
	bool has_sum;
	uint8_t to, from;
	int32_t addend;

	/* Whole registers that are loaded from or stored at base + offset. A decoder may leave out
	 * those that never locate a frame. */
	uint8_t moved_count;
	uint8_t base;
	bool loads;
	struct {
		uint8_t number;
		int32_t offset;
	} moved[OP_EFFECT_MOST_MOVED];

	bool pushes_memory; /* the word just below `base` */
	bool saves_link;    /* it stores the link register as only a prologue does */
	uint8_t condition;  /* 0 if it always runs; equal numbers are equal conditions */

	/* It reads a literal of this size among the code, at `data_vaddr`. */
	uint8_t literal_bytes;

	/* Or it jumps through a table there, to origin + entry * scale. Entries of 4 bytes are
	 * signed. */
	uint8_t entry_bytes, entry_scale;
	uint64_t data_vaddr, origin_vaddr;
};

/* A decoder's place in a run of instructions that follow each other. At the start of a run, all is
 * zero but instruction.vaddr and instruction.thumb. */
struct op_effect_reader {
	struct op_instruction instruction;
	struct op_stack_effect effect;

	uint32_t cases; /* how many a jump table has, going by the last comparison; or 0 */

	/* The decoder's own notes on earlier instructions. */
	uint8_t it_state;
	uint8_t constant_register; /* plus one */
	uint64_t constant;
};

enum op_start_likelihood {
	OP_START_UNLIKELY,
	OP_START_LIKELY,   /* it is worth trying */
	OP_START_PROLOGUE, /* it saves the link register, and nothing is on the stack before that */
};

/* Any bytes are safe to pass to the hooks. */
struct op_effect_decoder {
	/* Takes the next instruction, and fills in `effect` and the rest of `instruction`, which
	 * come in cleared. What is no instruction has OP_FLOW_DATA, or fails the cursor. */
	void (*read)(struct op_cursor *code, struct op_effect_reader *reader);

	/* Whether a function seems to start `at` bytes into the code, which is aligned as its
	 * addresses are. */
	enum op_start_likelihood (*starts_function)(const struct op_cursor *code, size_t at);

	/* Optional: whether the code from here on looks like Thumb. */
	bool (*seems_thumb)(const struct op_cursor *code, size_t at);

	uint8_t link_register;    /* where a call pushes instead, 31, which no instruction uses */
	uint32_t frame_registers; /* those in which code may keep a copy of the stack pointer */
	uint32_t kept_by_calls;

	/* Where a call pushes: how compilers align the stack before one. A wrong idea of where a
	 * function starts shows as calls that are not aligned. */
	uint8_t call_alignment;
};

/* Quicker than zeroing all of it, for each instruction. */
static inline void op_effect_clear(struct op_stack_effect *effect)
{
	effect->writes = 0;
	effect->has_sum = effect->pushes_memory = effect->saves_link = false;
	effect->moved_count = effect->condition = effect->literal_bytes = effect->entry_bytes = 0;
}

static inline void op_effect_write(struct op_stack_effect *effect, unsigned number)
{
	effect->writes |= UINT32_C(1) << number;
}

static inline void op_effect_sum(struct op_stack_effect *effect, unsigned to, unsigned from,
				 int32_t addend)
{
	op_effect_write(effect, to);
	effect->has_sum = true;
	effect->to = (uint8_t)to;
	effect->from = (uint8_t)from;
	effect->addend = addend;
}

/* `base` and `loads` are set by the caller. */
static inline void op_effect_move(struct op_stack_effect *effect, unsigned number, int32_t offset)
{
	effect->moved[effect->moved_count].number = (uint8_t)number;
	effect->moved[effect->moved_count++].offset = offset;
}
