/* Runs ahead of a stopped thread on a private copy of its memory, and notes the branches taken.
 *
 * Make one emulator, and call op_emulator_run() for each stop; translated code is kept between
 * calls. It reaches the thread only through its page reader, so it can run any instruction set on
 * any machine. A run ends where the copy might stop doing what the real thread will. */
#pragma once

#include "daemon/source/bursts/emulator/isa.h"
#include "daemon/source/bursts/protocol.h"

struct op_run_result {
	uint64_t resume_pc; /* after the system call that ended it; 0 if it is not one to follow */
	uint64_t resume_sp; /* the stack pointer there */
	uint32_t end;       /* OP_LEDGER_ENDED_... */
	uint32_t blocks;
	uint64_t tried_fp_modes; /* it would have helped to know that the mode is the default */
	uint64_t branch_count;
	struct op_taken_branch branches[OP_BURST_MOST_BRANCHES]; /* oldest first */
};

struct op_emulator;

OP_MUST_CHECK struct op_error *op_emulator_new(struct op_page_reader reader,
					       struct op_emulator **out);
void op_emulator_free(struct op_emulator *emulator);
OP_DEFINE_SCOPED(op_emulator)

/* `isa` is that of the run's registers. Whatever the thread does only ends the run; an error is a
 * failure of the emulator. */
OP_MUST_CHECK struct op_error *op_emulator_run(struct op_emulator *emulator,
					       const struct op_isa *isa,
					       const struct op_burst_run *run,
					       struct op_run_result *out);
