/* Tells Thumb code from Arm code. A sample of a 32-bit Arm thread lacks the status register, which
 * says which it is, and how much is left of an IT block. */
#pragma once

#include <stdint.h>

enum {
	OP_THUMB_WINDOW_WORDS = 32
};

enum op_arm_state {
	OP_ARM_STATE_UNCLEAR, /* or perhaps inside an IT block: no burst starts here */
	OP_ARM_STATE_ARM,
	OP_ARM_STATE_THUMB,
};

/* The middle word of `window` is the one that `pc` is in. */
enum op_arm_state op_arm_state_at(const uint32_t window[OP_THUMB_WINDOW_WORDS], uint64_t pc);
