/* Runs ahead of a stopped thread on a private copy of its memory, and notes the branches taken.
 * It reaches the thread only through its source of pages, and can do so for any instruction set on
 * any machine. Translated code is kept from burst to burst. */
#pragma once

#include "daemon/source/bursts/emulator/thread.h"
#include "daemon/source/bursts/protocol.h"
#include "libop/base/error.h"

struct op_trail {
	uint64_t resume_pc; /* after the system call that ended it; 0 if it is not one to follow */
	uint64_t resume_sp; /* the stack pointer there */
	uint32_t end;       /* OP_LEDGER_ENDED_... */
	uint32_t blocks;
	uint64_t tried_fp_modes; /* it would have helped to know that the mode is the default */
	uint64_t branch_count;
	struct op_taken_branch branches[OP_BURST_MOST_BRANCHES]; /* oldest first */
};

struct op_emulator;

OP_MUST_CHECK struct op_error *op_emulator_new(struct op_page_source source,
					       struct op_emulator **out);
void op_emulator_free(struct op_emulator *emulator);
OP_DEFINE_SCOPED(op_emulator)

/* Whatever the thread does is an end of the trail; an error is a failure of the emulator. */
OP_MUST_CHECK struct op_error *op_emulator_run(struct op_emulator *emulator,
					       const struct op_leg *leg, struct op_trail *out);
