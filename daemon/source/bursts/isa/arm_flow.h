/* What a 32-bit Arm or Thumb instruction reads and writes. A general register is one place, and so
 * is each 32 bits of the vector registers.
 *
 * Nearly any instruction can be conditional, so flags that are known stay so: one that sets them
 * needs its operands. */
#pragma once

#include "daemon/source/bursts/emulator/isa.h"

/* Fills in the flow and access of a step whose kind is set. `name` is the mnemonic with no
 * condition or type. False if they are not known. */
bool op_arm_describe(const cs_insn *instruction, const char *name, struct op_emulated_step *step);
