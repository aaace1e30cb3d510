/* What an AArch64 instruction reads and writes, from its class in the architecture's encoding
 * index. Each register is one place; the stack pointer is general register 31. */
#pragma once

#include "daemon/source/bursts/emulator/isa.h"

/* Fills in the step's flow and access. False if they are not known. */
bool op_aarch64_describe(uint32_t word, struct op_emulated_step *step);

/* All that an SVE instruction may write, but for predicates, which are never known. False for a
 * store, and for what is not SVE. */
bool op_aarch64_sve_writes(uint32_t word, struct op_place_set *out);
