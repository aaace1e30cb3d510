/* What is known of a function's frame before one of its instructions, and how an instruction
 * changes that. Offsets are from the CFA, so those inside the frame are negative. */
#pragma once

#include "libop/arch/frame.h"
#include "libop/arch/stack_effect.h"

#define OP_STATE_UNKNOWN INT32_MIN
#define OP_STATE_COPIES 3

/* The caller's registers that a rule restores. */
enum op_saved_register {
	OP_SAVED_RETURN,
	OP_SAVED_FP,
	OP_SAVED_FP2,
	OP_SAVED_COUNT
};

/* It has no padding, so that it can be compared as bytes. */
struct op_frame_state {
	int32_t sp; /* or OP_STATE_UNKNOWN, after alloca() or aligning it */

	/* Where each is stored; 0 while it is in its register, OP_STATE_UNKNOWN if it is lost. */
	int32_t saved_at[OP_SAVED_COUNT];

	/* Other registers that point into the frame, such as a frame pointer. */
	uint32_t copy_mask;
	int32_t copy_offsets[OP_STATE_COPIES];
	uint8_t copy_registers[OP_STATE_COPIES];
	uint8_t copy_count;

	/* GCC may align the stack, push a copy of the return address, and go on as if it had just
	 * been called. Offsets are then those of that inner frame. The true CFA is in a register,
	 * and later at `outer_at` unless that is 0. */
	int32_t outer_at;
	bool is_inner;
	uint8_t outer_register;

	/* Where calls push, so may their callers. Arguments are popped before the next jump, so
	 * code that jumps first is not where a call comes back to. */
	enum __attribute__((packed)) {
		OP_PHASE_PROLOGUE,
		OP_PHASE_BODY,
		OP_PHASE_PUSHING,
		OP_PHASE_TO_POP,
	} phase;

	bool was_popped; /* an epilogue has run, so a jump from an empty frame is a tail call */

	/* While `sp` is unknown, the word at sp + spill_at may hold CFA + spill_offset. */
	int32_t spill_at, spill_offset;
	bool has_spill;

	bool is_unsure;    /* the truth depends on the flags */
	uint16_t function; /* for whoever follows the code */
};

enum op_state_change {
	OP_CHANGE_PLAIN,
	OP_CHANGE_SAVES_RETURN,
	OP_CHANGE_MOVES_SP,   /* by an unknown amount, or back from a copy */
	OP_CHANGE_RETURNS,    /* to the return address, leaving nothing on the stack */
	OP_CHANGE_MISPLACED,  /* it belongs to another function, or is no code */
	OP_CHANGE_UNBALANCED, /* it shows that the state is wrong */
};

/* As an effect numbers it; or OP_NO_REGISTER. */
static inline int op_number_of(const struct op_frame_layout *layout, unsigned user_register)
{
	return layout->dwarf[user_register];
}

/* At a function's first instruction. */
struct op_frame_state op_state_at_entry(const struct op_frame_layout *layout);
bool op_state_is_empty(const struct op_frame_state *state, const struct op_frame_layout *layout);

/* A quick test, which is false for most instructions. */
static inline bool op_state_is_touched(const struct op_frame_state *state,
				       const struct op_frame_layout *layout,
				       const struct op_stack_effect *effect)
{
	const uint32_t known = state->copy_mask | UINT32_C(1) << layout->dwarf[OP_USER_SP];
	if ((effect->writes & known) || (effect->moved_count && (known >> effect->base & 1)))
		return true;
	if (effect->has_sum && (known >> effect->from & 1))
		return (state->copy_mask >> effect->from |
			layout->effects->frame_registers >> effect->to) &
		       1;
	return !state->saved_at[OP_SAVED_RETURN] &&
	       (effect->writes >> layout->effects->link_register & 1);
}

/* These change the state to what it is after the instruction, or when the call comes back. */
enum op_state_change op_state_apply(struct op_frame_state *state,
				    const struct op_frame_layout *layout,
				    const struct op_effect_reader *reader);
void op_state_pass_call(struct op_frame_state *state, const struct op_frame_layout *layout);

/* Whether two paths that meet can both be right. */
bool op_states_agree(const struct op_frame_state *a, const struct op_frame_state *b,
		     const struct op_frame_layout *layout);

/* OP_RULE_NONE if no rule can say it. `sp_varies` is whether any of the function's instructions is
 * OP_CHANGE_MOVES_SP: then `sp` holds only for the path that was followed. */
struct op_rule op_state_rule(const struct op_frame_state *state,
			     const struct op_frame_layout *layout, bool sp_varies);
