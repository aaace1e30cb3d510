/* .ARM.exidx describes a function's body. In its prologue and epilogue that rule would read another
 * frame's slot, and so skip a caller. There the instructions say how large the frame is. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/unwind/rule.h"

/* How far before an instruction the start of its prologue is looked for. */
#define OP_ARM_PROLOGUE_BYTES 48

/* Corrects the body's rule for the instruction that is `lead` bytes into `code`, if that is in a
 * prologue or an epilogue of the usual kind. `code` starts on a word. Any bytes are safe to pass.
 */
void op_arm_frame_correct(struct op_cursor code, size_t lead, struct op_rule *rule);
