/* A thread's registers as a perf sample gives them. That is the general ones and the program
 * counter, and on x86-64 the flags. */
#pragma once

#include "daemon/source/bursts/emulator/thread.h"
#include "libop/base/cursor.h"

/* Has no padding, so two can be compared as bytes. */
struct op_sampled_registers {
	uint64_t abi;        /* 1 for a 32-bit thread, and 2 for a 64-bit one */
	uint64_t values[33]; /* those of `all_perf_registers`, in order; then zeroes */
};

/* From a sample's PERF_SAMPLE_REGS_USER. False if it holds none. */
bool op_sampled_registers_read(struct op_cursor *sample, struct op_sampled_registers *out);

/* Marks all that a sample lacks as unknown. Does not tell Arm code from Thumb: see thumb.h.
 * False for a thread of a kind that cannot be emulated, such as 32-bit x86. */
bool op_registers_from_sample(const struct op_sampled_registers *sample, struct op_registers *out);

uint64_t op_registers_stack_pointer(const struct op_registers *registers);
