/* The hooks of struct op_frame_layout for 32-bit Arm. */
#pragma once

#include "libop/arch/frame.h"

void op_arm_amend_rule(struct op_frame_code *code, uint64_t vaddr, struct op_rule *rule,
		       uint64_t *end_vaddr);
void op_arm_mark_returns(struct op_cursor code, struct op_return_marks marks);
