/* The stack effects of x86-64 instructions. i386 has no decoder: its functions may pop their own
 * arguments, which the caller's code does not show. */
#pragma once

#include "libop/arch/frame.h"
#include "libop/arch/stack_effect.h"

extern const struct op_effect_decoder op_x86_64_effects;

/* For struct op_frame_layout. */
void op_x86_mark_returns(struct op_cursor code, struct op_return_marks marks);
