/* The C library's string routines, done here on the copy. glibc picks versions written in AVX,
 * AVX-512 or SVE, which are slow to pass one instruction at a time, or cannot be passed at all. */
#pragma once

#include "daemon/source/bursts/emulator/calls.h"

extern const struct op_emulated_routine op_string_routines[];
extern const size_t op_string_routine_count;
