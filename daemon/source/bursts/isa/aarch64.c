/* AArch64. Its classes of instruction are a few masks, and Capstone 4 lacks the atomics of Armv8.1,
 * so a table does the work. What is newer than Unicorn is undefined there, and ends the burst. */
#include "daemon/source/bursts/emulator/vm.h"
#include "daemon/source/bursts/isa/aarch64_flow.h"
#include "daemon/source/bursts/isa/table.h"
#include "libop/arch/encoding.h"

#define FP_ENABLED (3U << 20)
#define CONDITION_FLAGS 0xf0000000U

/* Without the number of their register. */
#define MRS 0xd5300000U
#define MRS_MASK 0xfff00000U
#define MRS_CNTFRQ 0xd53be000U
#define MRS_CNTVCT 0xd53be040U
#define MRS_CNTVCTSS 0xd53be0c0U
#define MRS_DCZID 0xd53b00e0U
#define DC_ZVA 0xd50b7420U

static const struct op_register_range registers[] = {
	OP_REGISTERS(UC_ARM64_REG_X0, 29, general, 8),
	OP_REGISTER(UC_ARM64_REG_X29, general[29]),
	OP_REGISTER(UC_ARM64_REG_X30, general[30]),
	OP_REGISTER(UC_ARM64_REG_SP, general[31]),
	OP_REGISTER(UC_ARM64_REG_TPIDR_EL0, thread_pointer),
	OP_REGISTER(UC_ARM64_REG_FPCR, fp_control),
	OP_REGISTER(UC_ARM64_REG_FPSR, fp_status),
	OP_REGISTERS(UC_ARM64_REG_Q0, 32, vectors, 16),
	{ 0 },
};

static uint64_t prepare(uc_engine *engine, const struct op_registers *from)
{
	const uint64_t access = FP_ENABLED;
	const uint64_t flags = from->flags & CONDITION_FLAGS;
	uc_reg_write(engine, UC_ARM64_REG_CPACR_EL1, &access);
	uc_reg_write(engine, UC_ARM64_REG_NZCV, &flags);
	return from->pc;
}

/* The first that matches counts. */
static const struct {
	uint32_t mask, value;
	enum op_step_kind kind;
} classes[] = {
	{ 0x7c000000, 0x14000000, OP_STEP_JUMP },        /* B, BL */
	{ 0x7c000000, 0x34000000, OP_STEP_BRANCH },      /* CBZ, CBNZ, TBZ, TBNZ */
	{ 0xff000010, 0x54000000, OP_STEP_BRANCH },      /* B.cond */
	{ 0xff9ffc1f, 0xd61f0000, OP_STEP_JUMP },        /* BR, BLR, RET */
	{ 0xfffffbff, 0xd65f0bff, OP_STEP_JUMP },        /* RETAA, RETAB */
	{ 0xffe0001f, 0xd4000001, OP_STEP_SYSTEM_CALL }, /* SVC */
	{ 0xffffffff, 0xd503203f, OP_STEP_WAIT },        /* YIELD */
	{ 0xffffffdf, 0xd503205f, OP_STEP_WAIT },        /* WFE, WFI */
	{ 0xfffff01f, 0xd503201f, OP_STEP_PLAIN },       /* other hints */
	{ 0xfffff01f, 0xd503301f, OP_STEP_PLAIN },       /* barriers, CLREX */
	{ 0xffdfffe0, 0xd51bd040, OP_STEP_PLAIN },       /* TPIDR_EL0 */
	{ 0xffdfffe0, 0xd51b4200, OP_STEP_PLAIN },       /* NZCV */
	{ 0xffdfffc0, 0xd51b4400, OP_STEP_PLAIN },       /* FPCR, FPSR */
	{ 0x1c000000, 0x14000000, OP_STEP_UNKNOWN },     /* other system and branch instructions */
	{ 0x18000000, 0x00000000, OP_STEP_UNKNOWN },     /* SVE, SME */
	{ 0xffff0000, 0xdac10000, OP_STEP_UNKNOWN },     /* signing of any pointer */
	{ 0xffe0fc00, 0x9ac03000, OP_STEP_UNKNOWN },     /* PACGA */
	{ 0xff200400, 0xf8200400, OP_STEP_UNKNOWN },     /* LDRAA, LDRAB */
};

static struct op_emulated_step examine(struct op_disassembler *disassembler, const uint8_t *bytes,
				       size_t size, uint64_t address, bool thumb)
{
	(void)disassembler, (void)address, (void)thumb;
	struct op_cursor cursor = op_cursor_over(bytes, size, false);
	const uint32_t word = op_cursor_u32(&cursor);
	struct op_emulated_step step = { .kind = OP_STEP_PLAIN, .size = 4 };
	for (size_t i = 0; i < OP_COUNT_OF(classes); i++)
		if ((word & classes[i].mask) == classes[i].value) {
			step.kind = (uint8_t)classes[i].kind;
			break;
		}
	if (!op_aarch64_describe(word, &step))
		step.kind = OP_STEP_UNKNOWN;
	return step;
}

static void read_counter(struct op_clocks *clocks)
{
	(void)clocks;
#ifdef __aarch64__
	__asm__ volatile("mrs %0, cntvct_el0; mrs %1, cntfrq_el0"
			 : "=r"(clocks->counter), "=r"(clocks->counter_hz));
#endif
}

/* Those that are the same for every process can be read here, if this is such a machine. */
static bool read_system_register(const struct op_clocks *clocks, uint32_t instruction,
				 uint64_t *out)
{
#ifdef __aarch64__
	if (instruction == MRS_DCZID) {
		__asm__("mrs %0, dczid_el0" : "=r"(*out));
		return true;
	}
	if (instruction == MRS_CNTFRQ) {
		*out = clocks->counter_hz;
		return clocks->counter_hz;
	}
#endif
	return (instruction == MRS_CNTVCT || instruction == MRS_CNTVCTSS) &&
	       op_clocks_counter(clocks, out);
}

static enum op_ledger_item zero_block(struct op_vm *vm, unsigned number)
{
	static const uint8_t zeroes[2048];
	uint64_t id;
	if (number == 31 || !read_system_register(&vm->clocks, MRS_DCZID, &id) || id > 9)
		return OP_LEDGER_ENDED_INSTRUCTION;
	const struct op_place_set pointer = { .general = UINT64_C(1) << number };
	if (!op_taint_allows(&vm->taint, op_taint_of(&vm->taint, pointer)))
		return OP_LEDGER_ENDED_UNKNOWN;
	const size_t size = (size_t)4 << id;
	const uint64_t address = op_vm_general(vm, number) & ~(uint64_t)(size - 1);
	if (!op_memory_write(&vm->memory, address, zeroes, size))
		return OP_LEDGER_ENDED_MEMORY;
	op_memory_set_taint(&vm->memory, address, size, 0);
	return 0;
}

static enum op_ledger_item pass(struct op_vm *vm, uint64_t *pc)
{
	uint32_t word;
	if (!op_memory_read(&vm->memory, *pc, &word, sizeof word))
		return OP_LEDGER_ENDED_MEMORY;
	*pc += sizeof word;
	const unsigned number = word & 31;
	if (word - number == DC_ZVA)
		return zero_block(vm, number);
	struct op_data_flow flow = { .reads.general = OP_PLACE_MACHINE };
	if ((word & MRS_MASK) == MRS && number != 31) {
		uint64_t value;
		flow.writes.general = UINT64_C(1) << number;
		if (read_system_register(&vm->clocks, word - number, &value)) {
			op_vm_set_general(vm, number, value);
			flow.reads.general = 0;
		} else { /* RNDR sets them */
			flow.writes.general |= OP_PLACE_FLAGS;
		}
	} else if (!op_aarch64_sve_writes(word, &flow.writes)) {
		return OP_LEDGER_ENDED_INSTRUCTION;
	}
	op_taint_apply(&vm->taint, flow);
	return 0;
}

/* An ADRP, and later an ADD to its register. */
static size_t find_addresses(struct op_disassembler *disassembler, const uint8_t *bytes,
			     size_t size, uint64_t address, uint64_t out[OP_MOST_VERSIONS])
{
	(void)disassembler;
	uint64_t pages[32] = { 0 };
	size_t count = 0;
	struct op_cursor cursor = op_cursor_over(bytes, size, false);
	for (size_t at = 0; at + 4 <= size && count < OP_MOST_VERSIONS; at += 4) {
		const uint32_t word = op_cursor_u32(&cursor);
		if ((word & 0x9f000000) == 0x90000000) {
			pages[word & 31] = op_aarch64_adrp_page(word, address + at);
		} else if ((word & 0xffc00000) == 0x91000000 && pages[word >> 5 & 31]) {
			out[count++] = pages[word >> 5 & 31] + (word >> 10 & 0xfff);
			pages[word & 31] = 0;
		}
	}
	return count;
}

/* MSR FPCR, Xt */
static bool is_msr_fpcr(const uint8_t *at)
{
	return at[-1] == 0x44 && at[1] == 0xd5 && at[-2] < 0x20;
}

/* MSR TPIDR_EL0, Xt */
static bool is_msr_tpidr(const uint8_t *at)
{
	return (uintptr_t)at % 4 == 2 && (at[-2] & 0xe0) == 0x40 && at[-1] == 0xd0 && at[1] == 0xd5;
}

static const struct op_answered_call answered_calls[] = {
	{ 113, &op_query_clock64 },
	{ 165, &op_query_usage },
	{ 169, &op_query_time_of_day },
	{ 172, &op_query_identity }, /* getpid */
	{ 173, &op_query_identity }, /* getppid */
	{ 174, &op_query_identity }, /* getuid */
	{ 175, &op_query_identity }, /* geteuid */
	{ 176, &op_query_identity }, /* getgid */
	{ 177, &op_query_identity }, /* getegid */
	{ 178, &op_query_identity }, /* gettid */
	{ 0 },
};

const struct op_isa op_isa_aarch64 = {
	.arch = &op_arch_aarch64,
	.unicorn_arch = UC_ARCH_ARM64,
	.unicorn_mode = UC_MODE_ARM,
	.cpu_model = UC_CPU_ARM64_MAX,
	.pc = UC_ARM64_REG_PC,
	.registers = registers,
	.register_places = 1,
	.fp_modes = { { 0, 0 }, { 1 << 22, 0 }, { 2 << 22, 0 }, { 3 << 22, 0 }, { 3 << 24, 0 } },
	.prepare = prepare,
	.examine = examine,
	.read_counter = read_counter,
	.pass = pass,
	.find_addresses = find_addresses,
	.arguments = { 0, 1, 2, 3 },
	.result = 0,
	.stack_pointer = 31,
	.link = 30,
	.call_number = 8,
	.answered_calls = answered_calls,
	.exec_calls = { 221, 281 },
	.signature_bits = UINT64_C(0xffff) << 48,
	.sampled = { .pc = 32, .general_count = 32 },
	.breakpoint_bytes = 4,
	.sets_fp_mode = (const struct op_code_pattern[]){ { 0x1b, is_msr_fpcr }, { 0 } },
	.sets_thread_pointer = (const struct op_code_pattern[]){ { 0x1b, is_msr_tpidr }, { 0 } },
	.tls = OP_TLS_DESCRIPTOR_BELOW,
	.musl_descriptor_bytes = 200,
};
