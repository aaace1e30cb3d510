/* What the files of the x86-64 instruction set share.
 *
 *	x86.c           which instructions Unicorn may run
 *	x86_flow.c      what each reads and writes
 *	x86_pass.c      doing or skipping the others
 *	x86_avx512.c    what AVX-512 instructions write
 *	x86_native.c    running one instruction on this CPU
 *	x86_go.c        what Go's conventions tell of registers that are not sampled
 *	x86_patterns.c  instructions to search files for */
#pragma once

#include "daemon/source/bursts/emulator/vm.h"
#include "libop/arch/encoding.h"

#define OP_X86_LONGEST 16 /* no instruction has this many bytes */

enum op_x86_register {
	OP_X86_RAX,
	OP_X86_RCX,
	OP_X86_RDX,
	OP_X86_RBX,
	OP_X86_RSP,
	OP_X86_RBP,
	OP_X86_RSI,
	OP_X86_RDI,
	OP_X86_NO_REGISTER = 16,
};

/* A general register is two places: its low byte, and the rest. A vector register is four lanes:
 * bits 0 to 31, 32 to 63, 64 to 127 and 128 to 255. */
#define OP_X86_GENERAL(number) (UINT64_C(0x10001) << (number))
#define OP_X86_LANES(number, lanes) ((uint64_t)(lanes) << 4 * (number))
#define OP_X86_UPPER_HALVES UINT64_C(0x8888888888888888)
#define OP_X86_ALL_FLAGS (OP_PLACE_CARRY | OP_PLACE_FLAGS)

enum op_x86_scheme {
	OP_X86_LEGACY,
	OP_X86_VEX,
	OP_X86_EVEX,
	OP_X86_XOP,
};

struct op_x86_encoding {
	uint8_t scheme;       /* enum op_x86_scheme */
	uint8_t prefix_count; /* before any REX, VEX or EVEX */
	uint8_t map;          /* 1 for 0F, 2 for 0F 38, 3 for 0F 3A */
	uint8_t opcode;
	uint8_t modrm_at; /* if it has one */
};

struct op_x86_encoding op_x86_encoding_of(const uint8_t bytes[OP_X86_LONGEST]);

/* Whether it adds or subtracts neighbouring lanes. */
bool op_x86_is_horizontal(const cs_insn *instruction);

struct op_x86_flows {
	struct op_data_flow main;
	struct op_data_flow rest; /* the lanes that a scalar AVX instruction copies */
};

struct op_x86_flows op_x86_flows_of(const cs_insn *instruction, struct op_x86_encoding encoding);

/* Whether it is a vector instruction whose result depends on MXCSR. */
static inline bool op_x86_is_float(const struct op_data_flow *flow, struct op_x86_encoding encoding)
{
	return encoding.map && (flow->reads.general & OP_PLACE_FP_MODE);
}

enum op_x86_action {
	OP_X86_REFUSE,
	OP_X86_RUN_NATIVELY,
	OP_X86_SKIP,
	OP_X86_READ_COUNTER,
	OP_X86_LOAD_MXCSR,
	OP_X86_ZERO_UPPER_HALVES,
	OP_X86_ZERO_VECTORS,
};

/* What to do in place of an instruction that Unicorn must never run, whatever its operands and its
 * extension. OP_X86_REFUSE, which is 0, for any other. */
enum op_x86_action op_x86_replacement(const cs_insn *instruction);

/* An instruction that Unicorn must not run. */
struct op_x86_instruction {
	uint64_t key; /* its address */
	struct op_x86_flows flows;
	enum op_x86_action action;
	uint8_t size;
	const void *stub;
	struct op_x86_operand {
		uint64_t displacement; /* with the program counter, if it is relative to that */
		uint8_t base, index, scale, segment_prefix;
		uint8_t size;
		bool loads, stores;
	} memory;
};

/* Says how to skip an AVX-512 instruction, given its size and memory operand. False for any other.
 */
bool op_x86_describe_avx512(const uint8_t bytes[OP_X86_LONGEST], struct op_x86_encoding encoding,
			    struct op_x86_instruction *instruction);

struct op_x86_stubs;

/* Fills in an instruction that is all zeroes but for its address. `bytes` is padded, since nonsense
 * may seem to be longer than any instruction, and may be changed. */
void op_x86_describe(struct op_disassembler *disassembler, struct op_x86_stubs *stubs,
		     uint8_t bytes[2 * OP_X86_LONGEST], struct op_x86_instruction *instruction);

/* A VM's `own`. */
struct op_x86_state {
	uint8_t upper_halves[16][16];
	OP_TABLE(struct op_x86_instruction) instructions;
};

/* Whether an SSE floating-point instruction must be passed this time. Unicorn differs from the CPU
 * in which of two NaNs it passes on, and when denormals are flushed to zero. */
bool op_x86_needs_cpu(const struct op_vm *vm, const struct op_emulated_step *step);

enum op_ledger_item op_x86_pass(struct op_vm *vm, uint64_t *pc);

struct op_x86_stub {
	struct op_x86_stub_key {
		uint8_t bytes[OP_X86_LONGEST];
	} key;
	const void *code; /* NULL if this CPU refuses it */
};

/* Single instructions, each made into a function. All zeroes has none. It is the code cache's
 * `own`. */
struct op_x86_stubs {
	uint8_t *arena; /* begins with the bytes that stand for every memory operand */
	OP_TABLE(struct op_x86_stub) table;
};

struct op_x86_cpu {
	uint64_t general[16];
	uint64_t flags, mxcsr;
	uint8_t vectors[16][32];
};

/* The instruction must touch only its operands, the flags and struct op_x86_cpu, and not the stack
 * pointer. `head` is its bytes up to and with the ModRM byte, and `immediate` is -1 if it has none.
 * NULL if it cannot be run here. */
const void *op_x86_stub_for(struct op_x86_stubs *stubs, const uint8_t *head, size_t head_size,
			    int immediate);
void op_x86_stub_run(const void *stub, struct op_x86_cpu *cpu);

/* What op_x86_stub_run() chooses between, on x86-64. */
void op_x86_run_with_avx(const void *stub, struct op_x86_cpu *cpu);
void op_x86_run_with_sse(const void *stub, struct op_x86_cpu *cpu);

/* These take a struct op_x86_stubs. */
bool op_x86_stubs_are_full(const void *stubs);
void op_x86_stubs_release(void *self);

/* Whether it is the check of the stack with which a Go function begins. */
bool op_go_is_prologue(const uint8_t *instruction, size_t size);

/* At such an instruction, makes XMM15 known if this is a goroutine. */
void op_go_enter_function(struct op_vm *vm);

/* Makes the thread pointer known if this is a goroutine, on a thread that Go itself set up. */
void op_go_find_thread_pointer(struct op_vm *vm);

extern const struct op_code_pattern op_x86_sets_fp_mode[], op_x86_sets_thread_pointer[];
