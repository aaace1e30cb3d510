/* 32-bit Arm and Thumb, little-endian. */
#include "daemon/source/bursts/isa/arm_flow.h"
#include "daemon/source/bursts/isa/table.h"
#include "libop/arch/encoding.h"

#define CPSR_USER_MODE 0x10U
#define CPSR_OF_PROGRAM 0xfe0ffc20U /* the flags, and the state of Thumb and of an IT block */
#define FPEXC_ENABLED 0x40000000U
#define VFP_ACCESS (0xfU << 20)

static const struct op_register_range registers[] = {
	OP_REGISTERS(UC_ARM_REG_R0, 13, general, 8),
	OP_REGISTER(UC_ARM_REG_SP, general[13]),
	OP_REGISTER(UC_ARM_REG_LR, general[14]),
	OP_REGISTER(UC_ARM_REG_C13_C0_3, thread_pointer),
	OP_REGISTER(UC_ARM_REG_FPSCR, fp_control),
	OP_REGISTERS(UC_ARM_REG_D0, 32, vectors, 8),
	{ 0 },
};

static uint64_t prepare(uc_engine *engine, const struct op_registers *from)
{
	const uint64_t access = VFP_ACCESS;
	const uint64_t enabled = FPEXC_ENABLED;
	const uint64_t status = (from->flags & CPSR_OF_PROGRAM) | CPSR_USER_MODE;
	uc_reg_write(engine, UC_ARM_REG_C1_C0_2, &access);
	uc_reg_write(engine, UC_ARM_REG_FPEXC, &enabled);
	uc_reg_write(engine, UC_ARM_REG_CPSR, &status);
	return from->pc | !!(status & OP_CPSR_THUMB);
}

static bool reads_thread_pointer(const cs_arm *arm)
{
	const cs_arm_op *operand = arm->operands;
	return arm->op_count == 6 && operand[0].imm == 15 && operand[1].imm == 0 &&
	       operand[3].imm == 13 && operand[4].imm == 0 && operand[5].imm == 3;
}

/* Nearly anything can write the program counter. Unicorn ends a block there, so it is enough to
 * know which instructions name it. */
static bool may_branch(const cs_detail *detail)
{
	for (size_t i = 0; i < detail->groups_count; i++)
		if (detail->groups[i] == ARM_GRP_JUMP || detail->groups[i] == ARM_GRP_CALL)
			return true;
	for (size_t i = 0; i < detail->arm.op_count; i++)
		if (detail->arm.operands[i].type == ARM_OP_REG &&
		    detail->arm.operands[i].reg == ARM_REG_PC)
			return true;
	return false;
}

static enum op_step_kind kind_of(const cs_insn *instruction)
{
	const cs_detail *detail = instruction->detail;
	const unsigned id = instruction->id;
	if (id == ARM_INS_SVC)
		return detail->arm.cc == ARM_CC_AL ? OP_STEP_SYSTEM_CALL : OP_STEP_UNKNOWN;
	if (id == ARM_INS_MRC)
		return reads_thread_pointer(&detail->arm) ? OP_STEP_PLAIN : OP_STEP_UNKNOWN;
	if (OP_IS_ANY(id, ARM_INS_WFE, ARM_INS_WFI, ARM_INS_YIELD))
		return OP_STEP_WAIT;
	if (OP_IS_ANY(id, ARM_INS_BKPT, ARM_INS_MCR, ARM_INS_MCRR, ARM_INS_MRRC, ARM_INS_SETEND,
		      ARM_INS_UDF))
		return OP_STEP_UNKNOWN;
	if (OP_IS_ANY(id, ARM_INS_BLX, ARM_INS_BX, ARM_INS_TBB, ARM_INS_TBH))
		return OP_STEP_BRANCH;
	return may_branch(detail) ? OP_STEP_BRANCH : OP_STEP_PLAIN;
}

static struct op_emulated_step examine(struct op_disassembler *disassembler, const uint8_t *bytes,
				       size_t size, uint64_t address, bool thumb)
{
	/* Capstone would carry an IT block's state over to the next block that it is shown. */
	if (thumb && size >= 2 && bytes[1] == 0xbf && (bytes[0] & 0xf))
		return (struct op_emulated_step){ .flow.needs = OP_PLACE_FLAGS | OP_PLACE_CARRY,
						  .kind = OP_STEP_PLAIN,
						  .size = 2 };
	const cs_mode mode = (thumb ? CS_MODE_THUMB : CS_MODE_ARM) | CS_MODE_V8;
	const cs_insn *instruction =
		op_disassemble(disassembler, CS_ARCH_ARM, mode, bytes, size, address);
	if (!instruction)
		return (struct op_emulated_step){ .kind = OP_STEP_UNKNOWN, .size = 2 };
	struct op_emulated_step step = { .kind = (uint8_t)kind_of(instruction),
					 .size = (uint8_t)instruction->size };
	const char *name = cs_insn_name(disassembler->handle, instruction->id);
	if (!name || !op_arm_describe(instruction, name, &step))
		step.kind = OP_STEP_UNKNOWN;
	return step;
}

/* VMSR FPSCR, Rt is the halfwords EEE1 and tA10, in either order. */
static bool is_vmsr_fpscr(const uint8_t *at)
{
	return at[1] == 0xee &&
	       ((at[-2] == 0x10 && (at[-1] & 15) == 10) || (at[2] == 0x10 && (at[3] & 15) == 10));
}

static const struct op_answered_call answered_calls[] = {
	{ 20, &op_query_identity }, /* getpid */
	{ 64, &op_query_identity }, /* getppid */
	{ 77, &op_query_usage },
	{ 78, &op_query_time_of_day },
	{ 199, &op_query_identity }, /* getuid32 */
	{ 200, &op_query_identity }, /* getgid32 */
	{ 201, &op_query_identity }, /* geteuid32 */
	{ 202, &op_query_identity }, /* getegid32 */
	{ 224, &op_query_identity }, /* gettid */
	{ 263, &op_query_clock },
	{ 403, &op_query_clock64 },
	{ 0 },
};

const struct op_isa op_isa_arm = {
	.arch = &op_arch_arm,
	.unicorn_arch = UC_ARCH_ARM,
	.unicorn_mode = UC_MODE_ARM,
	.cpu_model = UC_CPU_ARM_MAX,
	.pc = UC_ARM_REG_PC,
	.registers = registers,
	.register_places = 1,
	.fp_modes = { { 0, 0 }, { 1 << 22, 0 }, { 2 << 22, 0 }, { 3 << 22, 0 }, { 3 << 24, 0 } },
	.prepare = prepare,
	.examine = examine,
	.arguments = { 0, 1, 2, 3 },
	.result = 0,
	.stack_pointer = 13,
	.link = 14,
	.call_number = 7,
	.answered_calls = answered_calls,
	.exec_calls = { 11, 387 },
	.sampled = { .pc = 15, .general_count = 15 }, /* under a 64-bit kernel too */
	.breakpoint_bytes = 4,
	.sets_fp_mode = (const struct op_code_pattern[]){ { 0xe1, is_vmsr_fpscr }, { 0 } },
	.sets_thread_pointer = NULL, /* a system call does, in no fixed form */
	.tls = OP_TLS_DESCRIPTOR_BELOW,
	.musl_descriptor_bytes = 112,
};
