/* x86-64. Unicorn 2.0 has no AVX, and runs the 128-bit forms as if they were SSE without an error,
 * so an instruction passes only if every extension that it belongs to is known to be good. */
#include "daemon/source/bursts/isa/x86.h"

#include "daemon/source/bursts/isa/table.h"
#include "libop/base/clock.h"

#define STATUS_AND_DIRECTION_FLAGS 0xcd5U
#define RESUME_FLAG 0x10000U /* a breakpoint sets it after its sample is taken */
#define MOVE_FROM_SEGMENT 0x8c
#define SUBSTRING_SEARCH 0x0c

/* A step's `notes`. */
enum {
	GO_PROLOGUE = 1,
	SSE_FLOAT = 2
};

static const struct op_register_range registers[] = {
	OP_REGISTER(UC_X86_REG_RAX, general[0]),
	OP_REGISTER(UC_X86_REG_RCX, general[1]),
	OP_REGISTER(UC_X86_REG_RDX, general[2]),
	OP_REGISTER(UC_X86_REG_RBX, general[3]),
	OP_REGISTER(UC_X86_REG_RSP, general[4]),
	OP_REGISTER(UC_X86_REG_RBP, general[5]),
	OP_REGISTER(UC_X86_REG_RSI, general[6]),
	OP_REGISTER(UC_X86_REG_RDI, general[7]),
	OP_REGISTERS(UC_X86_REG_R8, 8, general[8], 8),
	OP_REGISTER(UC_X86_REG_FS_BASE, thread_pointer),
	OP_REGISTER(UC_X86_REG_GS_BASE, gs_base),
	OP_REGISTER(UC_X86_REG_MXCSR, fp_control),
	OP_REGISTERS(UC_X86_REG_XMM0, 16, vectors, 16),
	OP_REGISTER(UC_X86_REG_FPCW, x87.control),
	OP_REGISTER(UC_X86_REG_FPSW, x87.status),
	OP_REGISTER(UC_X86_REG_FPTAG, x87.tags),
	OP_REGISTERS(UC_X86_REG_ST0, 8, x87.stack, 16),
	{ 0 },
};

static uint64_t prepare(uc_engine *engine, const struct op_registers *from)
{
	const uint64_t flags = (from->flags & STATUS_AND_DIRECTION_FLAGS) | 0x202;
	uc_reg_write(engine, UC_X86_REG_EFLAGS, &flags);
	return from->pc;
}

struct op_x86_encoding op_x86_encoding_of(const uint8_t bytes[OP_X86_LONGEST])
{
	static const uint8_t prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
					    0x66, 0x67, 0xf0, 0xf2, 0xf3 };
	struct op_x86_encoding found = { 0 };
	uint8_t at = 0;
	while (at < OP_X86_LONGEST - 6 && memchr(prefixes, bytes[at], sizeof prefixes))
		at++;
	found.prefix_count = at;
	if (bytes[at] == 0xc5) {
		found.scheme = OP_X86_VEX;
		found.map = 1;
		at += 2;
	} else if (bytes[at] == 0xc4 || (bytes[at] == 0x8f && (bytes[at + 1] & 0x38))) {
		found.scheme = bytes[at] == 0xc4 ? OP_X86_VEX : OP_X86_XOP;
		found.map = bytes[at + 1] & 0x1f;
		at += 3;
	} else if (bytes[at] == 0x62) {
		found.scheme = OP_X86_EVEX;
		found.map = bytes[at + 1] & 0xf;
		at += 4;
	} else {
		if ((bytes[at] & 0xf0) == 0x40) /* REX */
			at++;
		if (bytes[at] == 0x0f)
			found.map = bytes[at + 1] == 0x38 ? 2 : bytes[at + 1] == 0x3a ? 3 : 1;
		at += OP_MIN(found.map, 2);
	}
	found.opcode = bytes[at];
	found.modrm_at = at + 1;
	return found;
}

static enum op_step_kind kind_by_groups(const cs_detail *detail)
{
	enum op_step_kind kind = OP_STEP_PLAIN;
	for (size_t i = 0; i < detail->groups_count; i++) {
		const unsigned group = detail->groups[i];
		if (OP_IS_ANY(group, X86_GRP_JUMP, X86_GRP_CALL, X86_GRP_RET,
			      X86_GRP_BRANCH_RELATIVE))
			kind = OP_STEP_BRANCH;
		else if (!OP_IS_ANY(group, X86_GRP_MODE64, X86_GRP_CMOV, X86_GRP_FPU, X86_GRP_SSE1,
				    X86_GRP_SSE2, X86_GRP_SSE3, X86_GRP_SSSE3, X86_GRP_SSE41,
				    X86_GRP_SSE42, X86_GRP_AES))
			return OP_STEP_UNKNOWN;
	}
	return kind;
}

static bool is_repeated_string(const cs_x86 *x86)
{
	return (x86->prefix[0] == X86_PREFIX_REP || x86->prefix[0] == X86_PREFIX_REPNE) &&
	       x86->opcode[0] >= 0xa4 && x86->opcode[0] <= 0xaf;
}

bool op_x86_is_horizontal(const cs_insn *instruction)
{
	const char *name = instruction->mnemonic + (instruction->mnemonic[0] == 'p');
	return !strncmp(name, "hadd", 4) || !strncmp(name, "hsub", 4);
}

/* Unicorn gets these wrong only with some operands. */
static bool has_bad_operands(const cs_insn *instruction)
{
	const cs_x86 *x86 = &instruction->detail->x86;
	const unsigned id = instruction->id;
	/* It clears the upper half of a register that is not written. */
	if (OP_IS_ANY(id, X86_INS_BSF, X86_INS_BSR, X86_INS_CMPXCHG))
		return x86->operands[0].size == 4;
	if (OP_IS_ANY(id, X86_INS_PCMPESTRI, X86_INS_PCMPESTRM, X86_INS_PCMPISTRI,
		      X86_INS_PCMPISTRM))
		return (x86->operands[2].imm & SUBSTRING_SEARCH) == SUBSTRING_SEARCH;
	if (id == X86_INS_SHLD || id == X86_INS_SHRD)
		return x86->operands[0].type == X86_OP_MEM;
	if (id == X86_INS_NEG)
		return x86->prefix[0] == X86_PREFIX_LOCK;
	return id == X86_INS_MOV && x86->opcode[0] == MOVE_FROM_SEGMENT;
}

enum op_x86_action op_x86_replacement(const cs_insn *instruction)
{
	const unsigned id = instruction->id;
	if (id == X86_INS_RDTSC || id == X86_INS_RDTSCP)
		return OP_X86_READ_COUNTER;
	/* Unicorn lacks these, or gets their result or flags wrong. */
	if (OP_IS_ANY(id, X86_INS_MOVBE, X86_INS_PCLMULQDQ, X86_INS_CMPXCHG8B, X86_INS_CMPXCHG16B,
		      X86_INS_DPPD, X86_INS_DPPS))
		return OP_X86_RUN_NATIVELY;
	/* These approximate, each machine in its own way. */
	if (OP_IS_ANY(id, X86_INS_RCPPS, X86_INS_RCPSS, X86_INS_RSQRTPS, X86_INS_RSQRTSS))
		return OP_X86_RUN_NATIVELY;
	/* These ask about the machine, or show state that the copy does not keep exactly. */
	if (OP_IS_ANY(id, X86_INS_CPUID, X86_INS_RDRAND, X86_INS_RDSEED, X86_INS_XGETBV,
		      X86_INS_FNSTSW, X86_INS_STMXCSR))
		return OP_X86_SKIP;
	/* Unicorn gets these wrong, or they approximate, and the x87 is not run natively. */
	if (OP_IS_ANY(id, X86_INS_FISTTP, X86_INS_FSCALE, X86_INS_FXTRACT, X86_INS_F2XM1,
		      X86_INS_FCOS, X86_INS_FPATAN, X86_INS_FPREM, X86_INS_FPREM1, X86_INS_FPTAN,
		      X86_INS_FSIN, X86_INS_FSINCOS, X86_INS_FYL2X, X86_INS_FYL2XP1))
		return OP_X86_SKIP;
	return OP_X86_REFUSE;
}

static enum op_step_kind kind_of(const cs_insn *instruction, struct op_x86_encoding encoding)
{
	const unsigned id = instruction->id;
	if (id == X86_INS_SYSCALL)
		return OP_STEP_SYSTEM_CALL;
	if (OP_IS_ANY(id, X86_INS_CALL, X86_INS_JMP, X86_INS_RET))
		return OP_STEP_JUMP;
	if (id == X86_INS_PAUSE)
		return OP_STEP_WAIT;
	/* The bit manipulations that are right; BZHI, BEXTR, BLSI, PDEP and PEXT are not. */
	if (OP_IS_ANY(id, X86_INS_ANDN, X86_INS_MULX, X86_INS_RORX, X86_INS_SARX, X86_INS_SHLX,
		      X86_INS_SHRX, X86_INS_TZCNT))
		return OP_STEP_PLAIN;
	/* Unicorn gets the first wrong. Which bytes the second stores may be unknown, and Unicorn
	 * reports only those of the copy. */
	if (id == X86_INS_FBSTP || id == X86_INS_MASKMOVDQU)
		return OP_STEP_UNKNOWN;
	/* These ask about the machine. */
	if (OP_IS_ANY(id, X86_INS_LAR, X86_INS_LSL, X86_INS_RDPMC, X86_INS_SGDT, X86_INS_SIDT,
		      X86_INS_SLDT, X86_INS_SMSW, X86_INS_VERR, X86_INS_VERW))
		return OP_STEP_UNKNOWN;
	/* These show state that the copy does not keep exactly. */
	if (OP_IS_ANY(id, X86_INS_FNSTENV, X86_INS_FNSAVE, X86_INS_FXSAVE, X86_INS_FXSAVE64,
		      X86_INS_PUSHFQ, X86_INS_POPFQ, X86_INS_XRSTOR, X86_INS_XRSTOR64,
		      X86_INS_XSAVE, X86_INS_XSAVE64, X86_INS_XSAVEC, X86_INS_XSAVEC64,
		      X86_INS_XSAVEOPT, X86_INS_XSAVEOPT64))
		return OP_STEP_UNKNOWN;
	if (op_x86_replacement(instruction) || encoding.scheme != OP_X86_LEGACY ||
	    has_bad_operands(instruction) || op_x86_is_horizontal(instruction))
		return OP_STEP_UNKNOWN;
	return is_repeated_string(&instruction->detail->x86) ? OP_STEP_REPEAT
							     : kind_by_groups(instruction->detail);
}

/* RDSSP does nothing without a shadow stack. The C++ unwinder has it, and Capstone 4 does not. */
static bool reads_shadow_stack(const uint8_t *bytes, size_t size)
{
	return size >= 5 && bytes[0] == 0xf3 && (bytes[1] & 0xfe) == 0x48 && bytes[2] == 0x0f &&
	       bytes[3] == 0x1e && (bytes[4] & 0xf8) == 0xc8;
}

static struct op_emulated_step examine(struct op_disassembler *disassembler, const uint8_t *bytes,
				       size_t size, uint64_t address, bool thumb)
{
	(void)thumb;
	if (reads_shadow_stack(bytes, size))
		return (struct op_emulated_step){ .kind = OP_STEP_PLAIN, .size = 5 };
	const cs_insn *instruction =
		op_disassemble(disassembler, CS_ARCH_X86, CS_MODE_64, bytes, size, address);
	if (!instruction)
		return (struct op_emulated_step){ .kind = OP_STEP_UNKNOWN, .size = 1 };
	uint8_t padded[OP_X86_LONGEST] = { 0 };
	memcpy(padded, bytes, instruction->size);
	const struct op_x86_encoding encoding = op_x86_encoding_of(padded);
	struct op_emulated_step step = { .kind = (uint8_t)kind_of(instruction, encoding),
					 .size = (uint8_t)instruction->size };
	if (step.kind != OP_STEP_UNKNOWN)
		step.flow = op_x86_flows_of(instruction, encoding).main;
	step.notes = (op_go_is_prologue(bytes, step.size) ? GO_PROLOGUE : 0) |
		     (op_x86_is_float(&step.flow, encoding) ? SSE_FLOAT : 0);
	return step;
}

static bool before_step(struct op_vm *vm, const struct op_emulated_step *step)
{
	if (step->notes & GO_PROLOGUE)
		op_go_enter_function(vm);
	return (step->notes & SSE_FLOAT) && op_x86_needs_cpu(vm, step);
}

static void read_counter(struct op_clocks *clocks)
{
	(void)clocks;
#ifdef __x86_64__
	clocks->counter = __builtin_ia32_rdtsc();
	clocks->counter_hz = 2 * OP_SECOND_NS; /* it only sets the pace of the copy */
#endif
}

static void release_state(void *state)
{
	op_table_release(&((struct op_x86_state *)state)->instructions);
}

static size_t find_addresses(struct op_disassembler *disassembler, const uint8_t *bytes,
			     size_t size, uint64_t address, uint64_t out[OP_MOST_VERSIONS])
{
	size_t count = 0;
	for (size_t at = 0; at < size && count < OP_MOST_VERSIONS;) {
		const cs_insn *instruction = op_disassemble(disassembler, CS_ARCH_X86, CS_MODE_64,
							    bytes + at, size - at, address + at);
		if (!instruction)
			break;
		at += instruction->size;
		const x86_op_mem *source = &instruction->detail->x86.operands[1].mem;
		if (instruction->id == X86_INS_LEA && source->base == X86_REG_RIP)
			out[count++] = address + at + (uint64_t)source->disp;
	}
	return count;
}

static const struct op_answered_call answered_calls[] = {
	{ 39, &op_query_identity }, /* getpid */
	{ 96, &op_query_time_of_day },
	{ 98, &op_query_usage },
	{ 102, &op_query_identity }, /* getuid */
	{ 104, &op_query_identity }, /* getgid */
	{ 107, &op_query_identity }, /* geteuid */
	{ 108, &op_query_identity }, /* getegid */
	{ 110, &op_query_identity }, /* getppid */
	{ 186, &op_query_identity }, /* gettid */
	{ 201, &op_query_seconds },
	{ 228, &op_query_clock64 },
	{ 0 },
};

/* Where RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI and R8 to R15 are in a sample. */
static const uint8_t sampled[] = { 0, 2, 3, 1, 7, 6, 4, 5, 12, 13, 14, 15, 16, 17, 18, 19 };

const struct op_isa op_isa_x86_64 = {
	.arch = &op_arch_x86_64,
	.unicorn_arch = UC_ARCH_X86,
	.unicorn_mode = UC_MODE_64,
	.cpu_model = UC_CPU_X86_BROADWELL,
	.pc = UC_X86_REG_RIP,
	.registers = registers,
	.register_places = OP_X86_GENERAL(0),
	.unread_vectors = OP_X86_UPPER_HALVES,
	/* The last also differs in the other fields of the x87 control word. */
	.fp_modes = { { 0x1f80, 0x37f },
		      { 0x3f80, 0x77f },
		      { 0x5f80, 0xb7f },
		      { 0x7f80, 0xf7f },
		      { 0x9fc0, 0x260 } },
	.prepare = prepare,
	.examine = examine,
	.before_run = op_go_find_thread_pointer,
	.before_step = before_step,
	.read_counter = read_counter,
	.vm_state = { sizeof(struct op_x86_state), release_state, NULL },
	.shared_state = { sizeof(struct op_x86_stubs), op_x86_stubs_release,
			  op_x86_stubs_are_full },
	.pass = op_x86_pass,
	.find_addresses = find_addresses,
	.arguments = { OP_X86_RDI, OP_X86_RSI, OP_X86_RDX, OP_X86_RCX },
	.result = OP_X86_RAX,
	.stack_pointer = OP_X86_RSP,
	.call_number = OP_X86_RAX,
	.call_clobbers = OP_X86_GENERAL(OP_X86_RCX) | OP_X86_GENERAL(11),
	.answered_calls = answered_calls,
	.exec_calls = { 59, 322 },
	.sampled = { .pc = 8, .flags = 9, OP_COUNT_OF(sampled), sampled, RESUME_FLAG },
	.breakpoint_bytes = 8,
	.sets_fp_mode = op_x86_sets_fp_mode,
	.sets_thread_pointer = op_x86_sets_thread_pointer,
	.thread_pointer_setter = "arch_prctl",
	.tls = OP_TLS_DESCRIPTOR_AT,
};
