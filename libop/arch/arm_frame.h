/* The hooks of struct op_frame_layout for 32-bit Arm, which read what its tables leave out.
 *
 * .ARM.exidx describes a function's body. In its prologue and epilogue that rule would read another
 * frame's slot, and so skip a caller. There the instructions say how large the frame is. */
#pragma once

#include "libop/arch/frame.h"

void op_arm_amend_rule(struct op_frame_code *code, uint64_t vaddr, struct op_rule *rule,
		       uint64_t *end_vaddr);
void op_arm_mark(struct op_cursor code, op_code_mark_fn *found, void *argument);
