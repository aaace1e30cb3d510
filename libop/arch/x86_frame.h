/* x86-64 code with no table often has the compilers' usual frame, whose size the prologue gives. A
 * frame pointer at just that distance from the stack pointer is the function's own. */
#pragma once

#include "libop/base/cursor.h"

/* How far before an instruction its prologue is looked for. */
#define OP_X86_FUNCTION_BYTES 4096

/* Follows code a byte at a time. All zeroes is outside any such function. */
struct op_x86_frame {
	int32_t size; /* from the stack pointer to the frame record; 0 if it is not known */
};

/* Moves on to the byte at which `code` starts. Any bytes are safe to pass. */
void op_x86_frame_advance(struct op_x86_frame *frame, struct op_cursor code);
