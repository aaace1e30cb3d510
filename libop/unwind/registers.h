/* The user registers that unwinding starts from: which to ask the kernel for, and how to take them
 * and the copy of the stack out of a sample. `kernel` is the architecture of the kernel that
 * samples, which may also run 32-bit programs. */
#pragma once

#include "libop/perf/decode.h"

/* How much of the stack is copied with each sample, unless a program needs more; and the most that
 * the kernel accepts. It copies less where a record would pass 64 KiB. */
#define OP_USER_STACK_BYTES 8192
#define OP_MOST_USER_STACK_BYTES 65528

/* With frame pointers, enough to find the caller of a function that has made no frame. */
#define OP_TOP_OF_STACK_BYTES 512

/* For sample_regs_user. */
uint64_t op_user_registers_mask(const struct op_arch *kernel);

/* False if the sample has no user side. `mask` is its event's sample_regs_user. The result borrows
 * from the sample. */
bool op_user_stack_take(const struct op_arch *kernel, uint64_t mask,
			const struct op_perf_decoded *sample, struct op_user_stack *out);
