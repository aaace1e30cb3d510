/* What the emulator needs to know of an instruction set. */
#pragma once

#include <capstone/capstone.h>
#include <stddef.h>
#include <unicorn/unicorn.h>

#include "daemon/branches/emulator/thread.h"

enum op_step_kind {
	OP_STEP_PLAIN,
	OP_STEP_BRANCH,
	OP_STEP_JUMP,   /* a branch that is taken even if it leads to the next instruction */
	OP_STEP_REPEAT, /* goes back to itself, and is no branch */
	OP_STEP_SYSTEM_CALL,
	OP_STEP_WAIT,    /* for another thread, which never moves in the copy */
	OP_STEP_UNKNOWN, /* Unicorn is not known to do what this machine would */
};

struct op_emulated_step {
	enum op_step_kind kind;
	uint32_t size;
	uint64_t takes_address; /* x86-64: what it computes from the program counter, or 0 */
};

/* Capstone, opened when first needed. All zeroes is a closed one. */
struct op_reader {
	csh handle;
	cs_insn *instruction;
};

/* NULL if the bytes are no instruction that Capstone knows. On loan until the next call. */
const cs_insn *op_reader_decode(struct op_reader *reader, cs_arch arch, cs_mode mode,
				const uint8_t *bytes, size_t size, uint64_t address);
void op_reader_release(struct op_reader *reader);

/* Registers that Unicorn numbers consecutively, and where struct op_registers has them. */
struct op_register_run {
	int first;
	int count;
	size_t offset;
	size_t stride;
};

#define OP_REGISTERS(first, count, member, stride)                          \
	{                                                                   \
		first, count, offsetof(struct op_registers, member), stride \
	}
#define OP_REGISTER(id, member) OP_REGISTERS(id, 1, member, 8)

struct op_instruction_set {
	uc_arch arch;
	uc_mode mode;
	int cpu_model;
	int pc;
	const struct op_register_run *registers; /* ends with a count of 0 */

	/* Sets what the table cannot, before it is loaded. Returns the address to start at. */
	uint64_t (*prepare)(uc_engine *engine, const struct op_registers *registers);

	/* `reader` is this instruction set's own, and Thumb's is another. */
	struct op_emulated_step (*examine)(struct op_reader *reader, const uint8_t *bytes,
					   size_t size, uint64_t address, bool thumb);

	int call_number;         /* the register that names a system call */
	uint64_t exec_calls[2];  /* execve and execveat */
	int hidden_at_calls;     /* a register that ptrace overwrites at a system call, or 0 */
	uint64_t signature_bits; /* of a return address, under pointer authentication */
};

extern const struct op_instruction_set op_set_x86_64, op_set_aarch64, op_set_arm;
