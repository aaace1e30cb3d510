#include "daemon/source/bursts/isa/arm_flow.h"

#include "libop/base/text.h"

enum {
	SP = 13,
	LR = 14,
	NO_REGISTER = 15,
};

static uint8_t number_of(int name)
{
	if (name >= ARM_REG_R0 && name <= ARM_REG_R12)
		return (uint8_t)(name - ARM_REG_R0);
	return name == ARM_REG_SP ? SP : name == ARM_REG_LR ? LR : NO_REGISTER;
}

static uint64_t general(int name)
{
	return number_of(name) == NO_REGISTER ? 0 : UINT64_C(1) << number_of(name);
}

static struct op_place_set places_of(const cs_arm_op *operand)
{
	const int name = operand->type == ARM_OP_REG ? operand->reg : ARM_REG_INVALID;
	struct op_place_set places = { .general = general(name) };
	if (name >= ARM_REG_S0 && name <= ARM_REG_S31)
		places.vectors = UINT64_C(1) << (name - ARM_REG_S0);
	else if (name >= ARM_REG_D0 && name <= ARM_REG_D31)
		places.vectors = UINT64_C(3) << 2 * (name - ARM_REG_D0);
	else if (name >= ARM_REG_Q0 && name <= ARM_REG_Q15)
		places.vectors = UINT64_C(15) << 4 * (name - ARM_REG_Q0);
	return places;
}

static bool is_pc(const cs_arm_op *operand)
{
	return operand->type == ARM_OP_REG && operand->reg == ARM_REG_PC;
}

static unsigned bytes_in(const cs_arm_op *operand)
{
	const uint64_t lanes = places_of(operand).vectors;
	return lanes ? 4 * (unsigned)__builtin_popcountll(lanes) : 4;
}

/* Loads and stores. Writing back an address leaves its register known. */

/* Whether the name, without a vector instruction's "v", starts with either. */
static bool is_form_of(const char *name, const char *plain, const char *on_stack)
{
	name += *name == 'v';
	return op_text_starts_with(name, plain) || op_text_starts_with(name, on_stack);
}

/* `name` has no condition: "ldrsb", "strexd", "ldah". */
static unsigned size_by_name(const char *name)
{
	const char *size = name + 3 + strspn(name + 3, "exs");
	return *size == 'b' ? 1 : *size == 'h' ? 2 : *size == 'd' ? 8 : 4;
}

static bool locate(const cs_arm_op *operand, struct op_emulated_step *step)
{
	const arm_op_mem *memory = &operand->mem;
	struct op_access *access = &step->access;
	step->flow.needs |= general(memory->base) | general(memory->index);
	access->base = number_of(memory->base);
	if (memory->index == ARM_REG_INVALID) {
		access->offset = memory->disp;
		return true;
	}
	access->index = number_of(memory->index);
	access->index_form =
		operand->subtracted || memory->scale < 0 ? OP_INDEX_SUBTRACTED : OP_INDEX_ADDED;
	access->shift =
		(uint8_t)(operand->shift.type ? operand->shift.value : (unsigned)memory->lshift);
	const arm_shifter shifter = operand->shift.type;
	if (access->index_form == OP_INDEX_ADDED &&
	    (shifter == ARM_SFT_LSR || shifter == ARM_SFT_ASR))
		access->index_form = shifter == ARM_SFT_LSR ? OP_INDEX_LSR_32 : OP_INDEX_ASR_32;
	else if (shifter && shifter != ARM_SFT_LSL)
		return false;
	return access->index != NO_REGISTER && access->shift < 32;
}

/* LDM, STM, PUSH, POP and their vector forms, once the size is known. */
static void locate_list(const cs_arm *arm, const char *name, bool on_stack,
			struct op_emulated_step *step)
{
	struct op_access *access = &step->access;
	access->base = on_stack ? SP : number_of(arm->operands[0].reg);
	step->flow.needs |= UINT64_C(1) << access->base;
	if (strstr(name, "push") || strstr(name, "mdb"))
		access->offset = -access->size;
	else if (strstr(name, "mda"))
		access->offset = 4 - access->size;
	else if (strstr(name, "mib"))
		access->offset = 4;
}

static bool describe_transfer(const cs_insn *instruction, const char *name,
			      struct op_emulated_step *step)
{
	const cs_arm *arm = &instruction->detail->arm;
	const bool vector = *name == 'v';
	const bool on_stack = name[vector] == 'p';
	const bool list = on_stack || name[vector + 2] == 'm';
	const bool loads = is_form_of(name, "ld", "pop");
	const bool exclusive_store = !loads && strstr(name, "ex");
	struct op_data_flow *flow = &step->flow;
	struct op_place_set data = { 0 };
	unsigned size = 0;
	size_t at = (list && !on_stack) || exclusive_store;
	for (; at < arm->op_count && arm->operands[at].type == ARM_OP_REG; at++) {
		op_place_set_add(&data, places_of(&arm->operands[at]));
		size += bytes_in(&arm->operands[at]);
		flow->needs |= loads && is_pc(&arm->operands[at]) ? OP_PLACE_MEMORY : 0;
	}
	*(loads ? &flow->writes : &flow->reads) = data;
	if (exclusive_store) {
		flow->writes = places_of(&arm->operands[0]);
		flow->keeps |= OP_PLACE_MEMORY;
	}
	const char *lane = strchr(instruction->op_str, '[');
	const char *list_end = strchr(instruction->op_str, '}');
	const bool structures = vector && !list && list_end; /* VLD1 and so on */
	if (structures && lane && lane < list_end) {         /* by element */
		const char *type = strchr(instruction->mnemonic, '.');
		size = type ? (unsigned)(name[3] - '0') * (unsigned)strtoul(type + 1, NULL, 10) / 8
			    : 0;
		if (lane[1] != ']')
			flow->reads = data;
	} else if (!vector && !list) {
		size = size_by_name(name);
	}
	step->access =
		(struct op_access){ .size = (uint8_t)size, .loads = loads, .stores = !loads };
	if (list)
		locate_list(arm, name, on_stack, step);
	else if (at == arm->op_count || arm->operands[at].type != ARM_OP_MEM ||
		 !locate(&arm->operands[at], step))
		return false;
	if (structures) /* Capstone gives their alignment as an offset */
		step->access.offset = 0;
	while (++at < arm->op_count) /* added afterwards */
		flow->needs |=
			places_of(&arm->operands[at]).general |
			(arm->operands[at].type == ARM_OP_MEM ? general(arm->operands[at].mem.index)
							      : 0);
	if (step->access.base == NO_REGISTER) /* a literal, which is never tainted */
		step->access.size = 0;
	return size && (loads || step->access.size);
}

/* Other instructions */

#define IS_ONE_OF(name, list) is_one_of(name, " " list " ")

static bool is_one_of(const char *name, const char *list)
{
	const size_t length = strlen(name);
	for (const char *at = list; (at = strstr(at, name)); at++)
		if (at[-1] == ' ' && at[length] == ' ')
			return true;
	return false;
}

/* Any that is not known to replace its destination is taken to read it too. */
static bool replaces_destination(const cs_arm *arm, const char *name)
{
	return IS_ONE_OF(name, "adr clz mov movs movw mvn rbit rev rev16 sxtb sxth uxtb uxth vabs "
			       "vceq vcnt vcvt vcvtr vdup vmov vmovl vmovn vmvn vneg vpaddl vrev16 "
			       "vrev32 vrev64 vsqrt") ||
	       (arm->op_count >= 3 &&
		IS_ONE_OF(name,
			  "adc add addw and asr bic eor lsl lsr mla mls mul orn orr ror rsb sbc "
			  "sbfx sdiv sel smull sub subw ubfx udiv umull vadd vaddl vand vbic "
			  "vcge vcgt vdiv veor vext vmax vmin vmul vmull vnmul vorr vpadd vshl "
			  "vshr vshrn vsub vtbl vtst"));
}

static size_t destination_count(const cs_arm *arm, const char *name)
{
	if (IS_ONE_OF(name, "cmn cmp teq tst vcmp vcmpe msr vmsr b bl blx bx cbnz cbz"))
		return 0;
	if (!strcmp(name, "vmov") && arm->op_count >= 3)
		return !places_of(&arm->operands[0]).vectors ==
				       !places_of(&arm->operands[1]).vectors
			       ? 2
			       : 1;
	return IS_ONE_OF(name, "smull umull umaal umlal smlsld smlsldx vswp vtrn vuzp vzip") ||
			       op_text_starts_with(name, "smlal")
		       ? 2
		       : 1;
}

/* A move to one of a register's two words leaves the other alone. */
static void narrow_to_lane(const cs_insn *instruction, struct op_data_flow *flow)
{
	const int lane = instruction->detail->arm.operands[0].vector_index;
	if (lane < 0)
		return;
	if (strstr(instruction->mnemonic, ".32"))
		flow->writes.vectors &= UINT64_C(0x5555555555555555) << (lane & 1);
	else
		flow->reads.vectors |= flow->writes.vectors;
}

static void describe_floating_point(const cs_insn *instruction, const char *name,
				    struct op_data_flow *flow)
{
	const uint64_t whole_status = OP_PLACE_FP_MODE | OP_PLACE_FP_STATUS | OP_PLACE_FP_FLAGS;
	if (instruction->id == ARM_INS_VMRS) {
		flow->reads.general = flow->writes.general ? whole_status : 0;
		if (!flow->writes.general) {
			flow->needs = OP_PLACE_FP_FLAGS;
			flow->writes.general = OP_PLACE_FLAGS | OP_PLACE_CARRY;
		}
	} else if (instruction->id == ARM_INS_VMSR) {
		flow->writes.general = whole_status;
	} else if (strstr(instruction->mnemonic, ".f") && !IS_ONE_OF(name, "vabs vmov vneg")) {
		flow->reads.general |= OP_PLACE_FP_MODE;
		flow->writes.general |= OP_PLACE_FP_STATUS;
		flow->keeps |= OP_PLACE_FP_STATUS;
		if (op_text_starts_with(name, "vcmp"))
			flow->writes.general |= OP_PLACE_FP_FLAGS;
	}
}

/* Those that it always replaces. */
static uint64_t flags_set_by(const cs_insn *instruction, const char *name)
{
	const size_t length = strlen(name);
	const bool has_suffix = !strncmp(instruction->mnemonic, name, length) &&
				instruction->mnemonic[length] == 's';
	if (IS_ONE_OF(name, "cmn cmp subs") ||
	    (has_suffix && IS_ONE_OF(name, "adc add rsb rsc sbc sub")))
		return OP_PLACE_FLAGS | OP_PLACE_CARRY;
	if (has_suffix || IS_ONE_OF(name, "movs teq tst"))
		return OP_PLACE_FLAGS;
	return (*name == 'u' || *name == 's') &&
			       IS_ONE_OF(name + 1, "add16 add8 asx sax sub16 sub8")
		       ? OP_PLACE_LANE_FLAGS
		       : 0;
}

static void describe_operation(const cs_insn *instruction, const char *name,
			       struct op_emulated_step *step)
{
	const cs_arm *arm = &instruction->detail->arm;
	struct op_data_flow *flow = &step->flow;
	const size_t destinations = destination_count(arm, name);
	const bool replaces = replaces_destination(arm, name);
	for (size_t i = 0; i < arm->op_count; i++) {
		const cs_arm_op *operand = &arm->operands[i];
		if (i < destinations)
			op_place_set_add(&flow->writes, places_of(operand));
		if (i >= destinations || !replaces)
			op_place_set_add(&flow->reads, places_of(operand));
		if (operand->shift.type >= ARM_SFT_ASR_REG)
			flow->reads.general |= general((int)operand->shift.value);
		if (operand->type == ARM_OP_MEM && step->kind == OP_STEP_BRANCH) /* TBB, TBH */
			flow->needs |= general(operand->mem.base) | general(operand->mem.index) |
				       OP_PLACE_MEMORY;
	}
	if (*name == 'v') {
		narrow_to_lane(instruction, flow);
		describe_floating_point(instruction, name, flow);
		return;
	}
	const uint64_t flags = flags_set_by(instruction, name);
	flow->writes.general |= flags;
	if (flags || !destinations || arm->update_flags || is_pc(&arm->operands[0]))
		flow->needs |= flow->reads.general;
	if (IS_ONE_OF(name, "adc rrx rsc sbc"))
		flow->needs |= OP_PLACE_CARRY;
	if (instruction->id == ARM_INS_SEL)
		flow->needs |= OP_PLACE_LANE_FLAGS;
	if (instruction->id == ARM_INS_BL || instruction->id == ARM_INS_BLX)
		flow->writes.general = UINT64_C(1) << LR;
	if (instruction->id == ARM_INS_MRS) /* the saturation flag is not followed */
		flow->reads.general = OP_PLACE_MACHINE;
}

bool op_arm_describe(const cs_insn *instruction, const char *name, struct op_emulated_step *step)
{
	const cs_arm *arm = &instruction->detail->arm;
	struct op_data_flow *flow = &step->flow;
	if (instruction->id == ARM_INS_MRC) {
		flow->reads.general = OP_PLACE_THREAD_POINTER;
		flow->writes = places_of(&arm->operands[2]);
	} else if (is_form_of(name, "ld", "pop") || is_form_of(name, "st", "push")) {
		if (!describe_transfer(instruction, name, step))
			return false;
	} else if (op_text_starts_with(name, "vsel")) {
		describe_operation(instruction, name, step);
		flow->needs = OP_PLACE_FLAGS | OP_PLACE_CARRY;
	} else if (IS_ONE_OF(name, "swp swpb fldmdbx fldmiax fstmdbx fstmiax")) {
		return false;
	} else {
		describe_operation(instruction, name, step);
	}
	if (strstr(instruction->op_str, "rrx"))
		flow->needs |= OP_PLACE_CARRY;
	if (arm->cc != ARM_CC_AL && arm->cc != ARM_CC_INVALID) {
		const bool by_sign_or_zero = arm->cc == ARM_CC_EQ || arm->cc == ARM_CC_NE ||
					     arm->cc == ARM_CC_MI || arm->cc == ARM_CC_PL;
		flow->needs |= OP_PLACE_FLAGS | (by_sign_or_zero ? 0 : OP_PLACE_CARRY);
		flow->reads.vectors |= flow->writes.vectors;
		flow->keeps |= flow->writes.general | OP_PLACE_MEMORY;
	}
	return true;
}
