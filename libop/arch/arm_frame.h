/* The hooks of struct op_frame_layout for 32-bit Arm. */
#pragma once

#include "libop/arch/frame.h"

void op_arm_amend_rule(struct op_frame_code *code, uint64_t vaddr, struct op_rule *rule,
		       uint64_t *end_vaddr);
bool op_arm_follows_call(const struct op_cursor *code, size_t at);
