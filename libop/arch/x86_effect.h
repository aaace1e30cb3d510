/* The stack effects of x86-64 and i386 instructions. */
#pragma once

#include "libop/arch/frame.h"
#include "libop/arch/stack_effect.h"

extern const struct op_effect_decoder op_x86_64_effects, op_i386_effects;

/* For struct op_frame_layout. */
void op_x86_mark_returns(struct op_cursor code, struct op_return_marks marks);
