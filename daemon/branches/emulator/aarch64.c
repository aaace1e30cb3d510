/* AArch64. Its classes of instruction are a few masks, and Capstone 4 lacks the atomics of Armv8.1,
 * so a table does the work. What is newer than Unicorn is undefined there, and ends the burst. */
#include "daemon/branches/emulator/isa.h"
#include "libop/base/cursor.h"
#include "libop/base/scope.h"

#define FP_ENABLED (3U << 20)
#define CONDITION_FLAGS 0xf0000000U

static const struct op_register_run registers[] = {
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

static struct op_emulated_step examine(struct op_reader *reader, const uint8_t *bytes, size_t size,
				       uint64_t address, bool thumb)
{
	(void)reader, (void)address, (void)thumb;
	struct op_cursor cursor = op_cursor_over(bytes, size, false);
	const uint32_t word = op_cursor_u32(&cursor);
	for (size_t i = 0; i < OP_COUNT_OF(classes); i++)
		if ((word & classes[i].mask) == classes[i].value)
			return (struct op_emulated_step){ .kind = classes[i].kind, .size = 4 };
	return (struct op_emulated_step){ .kind = OP_STEP_PLAIN, .size = 4 };
}

const struct op_instruction_set op_set_aarch64 = {
	.arch = UC_ARCH_ARM64,
	.mode = UC_MODE_ARM,
	.cpu_model = UC_CPU_ARM64_MAX,
	.pc = UC_ARM64_REG_PC,
	.registers = registers,
	.prepare = prepare,
	.examine = examine,
	.call_number = UC_ARM64_REG_X8,
	.exec_calls = { 221, 281 },
	.hidden_at_calls = UC_ARM64_REG_X7,
	.signature_bits = UINT64_C(0xffff) << 48,
};
