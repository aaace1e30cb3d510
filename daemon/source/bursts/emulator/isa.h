/* What running ahead needs to know of an instruction set, beyond the architecture's descriptor. It
 * is apart from that since it needs Unicorn and Capstone, which only opbranches may link.
 *
 * Each instruction set fills in one struct op_isa, in ../isa. The main work is `examine`, which
 * turns an instruction into a step: whether Unicorn can be trusted with it, whether it branches,
 * and what it reads and writes (taint.h). */
#pragma once

#include <capstone/capstone.h>
#include <stddef.h>
#include <unicorn/unicorn.h>

#include "daemon/source/bursts/emulator/calls.h"
#include "daemon/source/bursts/emulator/taint.h"
#include "daemon/source/bursts/emulator/thread.h"
#include "libop/arch/arch.h"
#include "libop/model/ledger.h"

enum op_step_kind {
	OP_STEP_PLAIN,
	OP_STEP_BRANCH,
	OP_STEP_JUMP,   /* a branch that is taken even if it leads to the next instruction */
	OP_STEP_REPEAT, /* goes back to itself, and is no branch */
	OP_STEP_SYSTEM_CALL,
	OP_STEP_WAIT,    /* for another thread, which never moves in the copy */
	OP_STEP_UNKNOWN, /* Unicorn is not known to do what this machine would */
};

enum op_index_form {
	OP_INDEX_NONE,
	OP_INDEX_ADDED,
	OP_INDEX_SUBTRACTED,
	OP_INDEX_UNSIGNED_32,
	OP_INDEX_SIGNED_32,
	OP_INDEX_LSR_32, /* these two shift to the right */
	OP_INDEX_ASR_32,
};

/* The bytes that an instruction loads or stores. On Arm hosts, Unicorn reports only the first
 * access to a page, so for Arm code the address is worked out from the registers. */
struct op_access {
	int32_t offset;
	uint8_t size;        /* 0 if it is left to Unicorn to report */
	uint8_t base, index; /* general registers */
	uint8_t index_form, shift;
	bool loads, stores;
};

/* `base` and `index` are the values of those registers. */
uint64_t op_access_address(const struct op_access *access, uint64_t base, uint64_t index,
			   size_t word_bytes);

/* One examined instruction. */
struct op_emulated_step {
	struct op_data_flow flow;
	struct op_access access;
	uint16_t offset; /* in its block */
	uint8_t size;
	uint8_t kind;  /* enum op_step_kind */
	uint8_t notes; /* bits of the instruction set's own, for `before_step` */
};

/* Capstone, opened when first needed. All zeroes is a closed one. */
struct op_disassembler {
	csh handle;
	cs_insn *instruction;
};

/* NULL if the bytes are no instruction that Capstone knows. On loan until the next call. */
const cs_insn *op_disassemble(struct op_disassembler *disassembler, cs_arch arch, cs_mode mode,
			      const uint8_t *bytes, size_t size, uint64_t address);
void op_disassembler_release(struct op_disassembler *disassembler);

/* Registers that Unicorn numbers consecutively, and where struct op_registers has them. */
struct op_register_range {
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

/* The default, the three other directions of rounding, and denormals flushed to zero. */
#define OP_FP_MODE_COUNT 5

struct op_fp_mode {
	uint32_t fp_control, x87_control;
};

/* A system call that the emulator answers. */
struct op_answered_call {
	uint32_t number;
	const struct op_emulated_routine *routine;
};

#define OP_MOST_VERSIONS 32 /* of one IFUNC */

#define OP_PATTERN_MARGIN 64 /* bytes on each side of its anchor that a pattern may read */

/* An instruction to search files for, by one of its bytes. A list ends with no `matches`. */
struct op_code_pattern {
	uint8_t anchor;
	bool (*matches)(const uint8_t *anchor);
};

/* Memory that an instruction set keeps for itself. It starts as all zeroes. */
struct op_isa_state {
	size_t bytes;
	void (*release)(void *state);
	bool (*is_full)(const void *state); /* so that it should start afresh; only if shared */
};

struct op_vm;

struct op_isa {
	const struct op_arch *arch;
	uc_arch unicorn_arch;
	uc_mode unicorn_mode;
	int cpu_model;
	int pc;
	const struct op_register_range *registers; /* ends with a count of 0 */
	uint64_t register_places; /* of general register 0; shifted for the others */
	uint64_t unread_vectors;  /* places that struct op_registers never has */
	struct op_fp_mode fp_modes[OP_FP_MODE_COUNT];

	/* Sets what the table cannot, before it is loaded. Returns the address to start at. */
	uint64_t (*prepare)(uc_engine *engine, const struct op_registers *registers);

	/* Describes the instruction that the bytes start with. There is one `disassembler` for
	 * Thumb, and one for other code. */
	struct op_emulated_step (*examine)(struct op_disassembler *disassembler,
					   const uint8_t *bytes, size_t size, uint64_t address,
					   bool thumb);

	/* These three may be NULL. The first is called once the registers are loaded. The second is
	 * for a step that has `notes`, and returns true if it must go to `pass` this time. The
	 * third reads the counter that programs can, if this machine is of the same kind. */
	void (*before_run)(struct op_vm *vm);
	bool (*before_step)(struct op_vm *vm, const struct op_emulated_step *step);
	void (*read_counter)(struct op_clocks *clocks);
	struct op_isa_state vm_state, shared_state; /* `own` of each VM, and of their cache */

	/* Does or skips the OP_STEP_UNKNOWN instruction at `*pc`, and perhaps some that follow, and
	 * moves `*pc` past them. Returns 0, or why the burst must end. May be NULL. */
	enum op_ledger_item (*pass)(struct op_vm *vm, uint64_t *pc);

	/* The addresses that some code computes from the program counter. May be NULL. */
	size_t (*find_addresses)(struct op_disassembler *disassembler, const uint8_t *bytes,
				 size_t size, uint64_t address, uint64_t out[OP_MOST_VERSIONS]);

	/* The calling convention, in general registers. */
	uint8_t arguments[OP_MOST_ARGUMENTS]; /* the first three are also a system call's */
	uint8_t result;
	uint8_t stack_pointer;
	uint8_t link; /* 0 if the return address is on the stack */

	uint8_t call_number;                           /* the register that names a system call */
	uint64_t call_clobbers;                        /* places */
	const struct op_answered_call *answered_calls; /* ends with no routine */
	uint64_t exec_calls[2];                        /* execve and execveat */
	uint64_t signature_bits; /* of a return address, under pointer authentication */

	/* The rest is for ../target, which stops a real thread and finds out its state. */

	/* Positions among the registers of a perf sample that has `all_perf_registers`. */
	struct {
		uint8_t pc;
		uint8_t flags; /* 0 if they are not there */
		uint8_t general_count;
		const uint8_t *general;  /* NULL if each is at its own number */
		uint64_t unsteady_flags; /* may differ between two samples of one stop */
	} sampled;
	uint8_t breakpoint_bytes; /* the length that the kernel wants for one, outside Thumb code */

	const struct op_code_pattern *sets_fp_mode;
	const struct op_code_pattern *sets_thread_pointer; /* NULL if that has no fixed form */
	const char *thread_pointer_setter;                 /* a function that does, or NULL */

	/* Where the C library's descriptor of a thread is. See ../target/tls.h. */
	enum {
		OP_TLS_UNKNOWN,
		OP_TLS_DESCRIPTOR_BELOW, /* the thread pointer: TLS variant I */
		OP_TLS_DESCRIPTOR_AT,    /* variant II */
	} tls;
	uint16_t musl_descriptor_bytes; /* where it is below */
};
