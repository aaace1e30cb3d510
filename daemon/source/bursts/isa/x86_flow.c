/* What an x86-64 instruction reads and writes. Capstone 4 names the operands, but is often wrong
 * about their use and about implicit ones, so those come from the rules here. */
#include "daemon/source/bursts/isa/x86.h"

#define RAX OP_X86_GENERAL(OP_X86_RAX)
#define RCX OP_X86_GENERAL(OP_X86_RCX)
#define RDX OP_X86_GENERAL(OP_X86_RDX)
#define RBX OP_X86_GENERAL(OP_X86_RBX)
#define RSP OP_X86_GENERAL(OP_X86_RSP)
#define RBP OP_X86_GENERAL(OP_X86_RBP)
#define LOW_BYTES UINT64_C(0xffff)
#define ALL_GENERAL UINT64_C(0xffffffff)

enum lanes {
	FLOAT = 1,
	DOUBLE = 3,
	HIGH_DOUBLE = 4,
	XMM = 7,
	YMM = 15,
};

static uint64_t general_places(x86_reg name)
{
#define EIGHT(a, c, d, b, sp, bp, si, di)                                           \
	[X86_REG_##a] = 1, [X86_REG_##c] = 2, [X86_REG_##d] = 3, [X86_REG_##b] = 4, \
	[X86_REG_##sp] = 5, [X86_REG_##bp] = 6, [X86_REG_##si] = 7, [X86_REG_##di] = 8
	static const uint8_t numbers_from_1[X86_REG_ENDING] = {
		EIGHT(RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI),
		EIGHT(EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI),
		EIGHT(AX, CX, DX, BX, SP, BP, SI, DI),
		EIGHT(AL, CL, DL, BL, SPL, BPL, SIL, DIL),
		[X86_REG_AH] = 1,
		[X86_REG_CH] = 2,
		[X86_REG_DH] = 3,
		[X86_REG_BH] = 4,
	};
#undef EIGHT
	static const x86_reg eighth[] = { X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B };
	if (name < X86_REG_ENDING && numbers_from_1[name])
		return OP_X86_GENERAL(numbers_from_1[name] - 1);
	for (size_t i = 0; i < OP_COUNT_OF(eighth); i++)
		if (name >= eighth[i] && name < eighth[i] + 8)
			return OP_X86_GENERAL(8 + name - eighth[i]);
	return 0;
}

/* `lanes` are those of an XMM register; a YMM register is always whole. */
static struct op_place_set places_of(const cs_x86_op *operand, enum lanes lanes)
{
	struct op_place_set places = { 0 };
	if (operand->type != X86_OP_REG)
		return places;
	const x86_reg name = operand->reg;
	if (name >= X86_REG_XMM0 && name <= X86_REG_XMM15)
		places.vectors = OP_X86_LANES(name - X86_REG_XMM0, lanes);
	else if (name >= X86_REG_YMM0 && name <= X86_REG_YMM15)
		places.vectors = OP_X86_LANES(name - X86_REG_YMM0, YMM);
	else if (name >= X86_REG_MM0 && name <= X86_REG_MM7)
		places.general = OP_PLACE_FP_STATUS;
	else if (operand->size == 1 &&
		 OP_IS_ANY(name, X86_REG_AH, X86_REG_BH, X86_REG_CH, X86_REG_DH))
		places.general = general_places(name) & ~LOW_BYTES;
	else if (operand->size == 1)
		places.general = general_places(name) & LOW_BYTES;
	else
		places.general = general_places(name);
	return places;
}

static void read_operands(struct op_data_flow *flow, const cs_x86 *x86, size_t first,
			  enum lanes lanes)
{
	for (size_t i = first; i < x86->op_count; i++)
		op_place_set_add(&flow->reads, places_of(&x86->operands[i], lanes));
}

static void may_write(struct op_data_flow *flow, uint64_t places)
{
	flow->writes.general |= places;
	flow->keeps |= places;
}

static void write_operand(struct op_data_flow *flow, const cs_x86_op *operand, enum lanes lanes)
{
	const struct op_place_set places = places_of(operand, lanes);
	op_place_set_add(&flow->writes, places);
	if (operand->size < 4)
		flow->keeps |= places.general & ~LOW_BYTES;
	flow->keeps |= places.general & OP_PLACE_FP_STATUS;
}

static uint64_t address_places(const cs_x86 *x86)
{
	uint64_t places = 0;
	for (size_t i = 0; i < x86->op_count; i++) {
		const x86_op_mem *memory = &x86->operands[i].mem;
		if (x86->operands[i].type == X86_OP_MEM)
			places |= general_places(memory->base) | general_places(memory->index) |
				  (memory->segment == X86_REG_FS ? OP_PLACE_THREAD_POINTER : 0) |
				  (memory->segment == X86_REG_GS ? OP_PLACE_GS_BASE : 0);
	}
	return places;
}

/* As in `xor %eax, %eax`, whose result does not depend on the register. */
static bool has_equal_sources(const cs_x86 *x86)
{
	if (x86->op_count < 2)
		return false;
	const cs_x86_op *last = &x86->operands[x86->op_count - 1];
	return last->type == X86_OP_REG && last[-1].type == X86_OP_REG && last->reg == last[-1].reg;
}

/* Vector instructions, by their names without AVX's "v" */

#define STARTS_WITH(name, ...) starts_with_any(name, (const char *const[]){ __VA_ARGS__, NULL })

static bool starts_with_any(const char *name, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (**prefixes == *name && !strncmp(name, *prefixes, strlen(*prefixes)))
			return true;
	return false;
}

static enum lanes lanes_of_type(const char *name, const char *type_end)
{
	if (name[0] == 'p' || type_end[-2] != 's')
		return XMM;
	return type_end[-1] == 's' ? FLOAT : type_end[-1] == 'd' ? DOUBLE : XMM;
}

static enum lanes source_lanes(const char *name, const cs_x86 *x86)
{
	const bool to_xmm = x86->operands[0].size <= 16;
	if (!strcmp(name, "movd") || STARTS_WITH(name, "pbroadcastb", "pbroadcastw", "pbroadcastd"))
		return FLOAT;
	if (STARTS_WITH(name, "movq", "pbroadcastq", "movlhps", "movlp", "movddup", "punpckl",
			"unpckl") ||
	    (to_xmm && STARTS_WITH(name, "cvtps2pd", "cvtdq2pd", "pmovsx", "pmovzx")))
		return DOUBLE;
	const char *to = STARTS_WITH(name, "cvt") ? strchr(name, '2') : NULL;
	return lanes_of_type(name, to ? to : name + strlen(name));
}

static bool has_one_source(const char *name)
{
	return STARTS_WITH(name, "mov", "cvt", "sqrt", "round", "rcp", "rsqrt", "lddqu", "pabs",
			   "pmov", "pshufd", "pshufhw", "pshuflw", "pextr", "extractps",
			   "phminposuw", "aesimc", "aeskeygenassist") &&
	       !STARTS_WITH(name, "movlhps", "movhlps", "cvtpi2ps");
}

/* False unless all its operands are sources. */
static bool describe_test(const char *name, const cs_x86 *x86, bool avx, struct op_data_flow *flow)
{
	if (STARTS_WITH(name, "pcmpestr", "pcmpistr")) {
		if (name[4] == 'e')
			flow->reads.general |= RAX | RDX;
		if (name[8] == 'i')
			flow->writes.general |= RCX;
		else
			flow->writes.vectors = OP_X86_LANES(0, avx ? YMM : XMM);
	} else if (!STARTS_WITH(name, "comis", "ucomis", "ptest", "testp")) {
		return false;
	}
	flow->writes.general |= OP_X86_ALL_FLAGS;
	read_operands(flow, x86, 0, source_lanes(name, x86));
	return true;
}

static void describe_sse(const char *name, const cs_x86 *x86, struct op_data_flow *flow)
{
	enum lanes written = lanes_of_type(name, name + strlen(name));
	if (STARTS_WITH(name, "movs") && x86->operands[1].type == X86_OP_MEM)
		written = XMM;
	else if (STARTS_WITH(name, "movlp", "movhp"))
		written = name[3] == 'l' ? DOUBLE : HIGH_DOUBLE;
	if (STARTS_WITH(name, "blendv", "pblendvb", "sha256rnds2"))
		flow->reads.vectors |= OP_X86_LANES(0, XMM);
	read_operands(flow, x86, has_one_source(name), source_lanes(name, x86));
	write_operand(flow, &x86->operands[0], written);
}

static void describe_avx(const char *name, const cs_x86 *x86, struct op_x86_flows *flows)
{
	const cs_x86_op *operands = x86->operands;
	const bool fused = name[0] == 'f' && x86->op_count == 3; /* reads its destination */
	const enum lanes written = lanes_of_type(name, name + strlen(name));
	if (written != XMM && x86->op_count >= 3) {
		flows->rest.reads = places_of(&operands[!fused], XMM & ~written);
		flows->rest.writes = places_of(&operands[0], YMM & ~written);
		read_operands(&flows->main, x86, fused ? 0 : 1U + has_one_source(name),
			      source_lanes(name, x86));
		write_operand(&flows->main, &operands[0], written);
		return;
	}
	if (STARTS_WITH(name, "movlp") && x86->op_count == 3)
		flows->main.reads = places_of(&operands[1], HIGH_DOUBLE);
	else if (STARTS_WITH(name, "movhp") && x86->op_count == 3)
		flows->main.reads = places_of(&operands[1], DOUBLE);
	else if (STARTS_WITH(name, "insertf128", "inserti128") && operands[3].imm & 1)
		flows->main.reads.vectors =
			(places_of(&operands[1], XMM).vectors & ~OP_X86_UPPER_HALVES) |
			places_of(&operands[2], XMM).vectors;
	else
		read_operands(&flows->main, x86, !fused, source_lanes(name, x86));
	write_operand(&flows->main, &operands[0], YMM);
	if (STARTS_WITH(name, "maskmov", "pmaskmov"))
		flows->main.keeps |= OP_PLACE_MEMORY;
	if (STARTS_WITH(name, "gather", "pgather"))
		write_operand(&flows->main, &operands[2], YMM);
}

static void describe_vector(const cs_insn *instruction, bool avx, struct op_x86_flows *flows)
{
	const cs_x86 *x86 = &instruction->detail->x86;
	const char *name = instruction->mnemonic + avx;
	struct op_data_flow *flow = &flows->main;
	if (STARTS_WITH(name, "add", "sub", "mul", "div", "sqrt", "cvt", "round", "hadd", "hsub",
			"dp", "f", "min", "max", "cmp", "comis", "ucomis", "rcp", "rsqrt"))
		flow->reads.general |= OP_PLACE_FP_MODE;
	if (describe_test(name, x86, avx, flow))
		return;
	if (avx)
		describe_avx(name, x86, flows);
	else
		describe_sse(name, x86, flow);
	if (has_equal_sources(x86) &&
	    STARTS_WITH(name, "pxor", "xorp", "psub", "pcmpeq", "pcmpgt", "pandn", "andnp"))
		flow->reads.vectors = 0;
}

static bool has_vector_operand(const cs_x86 *x86)
{
	for (size_t i = 0; i < x86->op_count; i++) {
		const struct op_place_set places = places_of(&x86->operands[i], XMM);
		if (places.vectors || places.general == OP_PLACE_FP_STATUS)
			return true;
	}
	return false;
}

/* The x87 stack is one place, which stays unknown once it is. */
static void describe_x87(const cs_insn *instruction, struct op_data_flow *flow)
{
	flow->reads.general = OP_PLACE_FP_MODE;
	if (instruction->id == X86_INS_FNSTCW)
		return;
	if (STARTS_WITH(instruction->mnemonic, "fldcw", "fldenv", "frstor"))
		may_write(flow, OP_PLACE_FP_MODE);
	else
		flow->reads.general |= OP_PLACE_FP_STATUS;
	may_write(flow, OP_PLACE_FP_STATUS);
	if (STARTS_WITH(instruction->mnemonic, "fcmov"))
		flow->reads.general |= OP_X86_ALL_FLAGS;
	if (STARTS_WITH(instruction->mnemonic, "fcomi", "fucomi", "fcompi", "fucompi"))
		flow->writes.general |= OP_X86_ALL_FLAGS;
	if (instruction->id == X86_INS_FNSTSW && instruction->detail->x86.op_count)
		write_operand(flow, &instruction->detail->x86.operands[0], XMM);
}

/* Integer instructions */

static void describe_string(const cs_x86 *x86, uint8_t opcode, struct op_data_flow *flow)
{
	const bool repeats = x86->prefix[0] == X86_PREFIX_REP || x86->prefix[0] == X86_PREFIX_REPNE;
	const unsigned operation = opcode & 0xfeU;
	const uint64_t accumulator = opcode & 1 ? RAX : RAX & LOW_BYTES;
	flow->needs |= repeats ? RCX : 0;
	if (operation == 0xaa || operation == 0xae) /* STOS, SCAS */
		flow->reads.general = accumulator;
	if (operation == 0xac) /* LODS */
		may_write(flow, accumulator);
	if (operation == 0xa6 || operation == 0xae) { /* CMPS, SCAS */
		may_write(flow, OP_X86_ALL_FLAGS);
		flow->needs |= repeats ? flow->reads.general | OP_PLACE_MEMORY : 0;
	}
}

/* Jcc, SETcc and CMOVcc have their condition in the low bits of the opcode. */
static bool describe_conditional(const cs_x86 *x86, struct op_x86_encoding encoding,
				 struct op_data_flow *flow)
{
	const unsigned row = (unsigned)encoding.map << 4 | encoding.opcode >> 4;
	const unsigned condition = encoding.opcode >> 1 & 7;
	const uint64_t flags = condition == 1   ? OP_PLACE_CARRY
			       : condition == 3 ? OP_X86_ALL_FLAGS
						: OP_PLACE_FLAGS;
	if (row == 0x07 || row == 0x18) {
		flow->needs = flags;
		return true;
	}
	if (row != 0x14 && row != 0x19)
		return false;
	flow->reads.general = flags;
	read_operands(flow, x86, row == 0x19, XMM);
	write_operand(flow, &x86->operands[0], XMM);
	return true;
}

enum usage {
	READS_FIRST = 1, /* operand; all the others are always read */
	WRITES_FIRST = 2,
	WRITES_SECOND = 4,
	SETS_FLAGS = 8,
	MAY_SET_FLAGS = 16,
	READS_FLAGS = 32,
	READS_CARRY = 64,
	UPDATES = READS_FIRST | WRITES_FIRST,
};

/* 0 for an instruction that these do not describe. */
static unsigned usage_of(const cs_insn *instruction)
{
	const cs_x86 *x86 = &instruction->detail->x86;
	const unsigned id = instruction->id;
	if (OP_IS_ANY(id, X86_INS_MOV, X86_INS_MOVABS, X86_INS_MOVBE, X86_INS_MOVNTI, X86_INS_MOVSX,
		      X86_INS_MOVSXD, X86_INS_MOVZX, X86_INS_PDEP, X86_INS_PEXT, X86_INS_RORX,
		      X86_INS_SARX, X86_INS_SHLX, X86_INS_SHRX))
		return WRITES_FIRST;
	if (OP_IS_ANY(id, X86_INS_ADD, X86_INS_AND, X86_INS_BSF, X86_INS_BSR, X86_INS_NEG,
		      X86_INS_OR, X86_INS_SUB, X86_INS_XOR))
		return UPDATES | SETS_FLAGS;
	if (id == X86_INS_CMP || id == X86_INS_TEST)
		return READS_FIRST | SETS_FLAGS;
	if (OP_IS_ANY(id, X86_INS_ANDN, X86_INS_BEXTR, X86_INS_BLSI, X86_INS_BLSMSK, X86_INS_BLSR,
		      X86_INS_BZHI, X86_INS_LZCNT, X86_INS_POPCNT, X86_INS_RDRAND, X86_INS_RDSEED,
		      X86_INS_TZCNT))
		return WRITES_FIRST | SETS_FLAGS;
	if (OP_IS_ANY(id, X86_INS_BSWAP, X86_INS_CRC32, X86_INS_NOT))
		return UPDATES;
	if (id == X86_INS_ADC || id == X86_INS_SBB)
		return UPDATES | SETS_FLAGS | READS_CARRY;
	if (OP_IS_ANY(id, X86_INS_ADCX, X86_INS_ADOX, X86_INS_RCL, X86_INS_RCR))
		return UPDATES | MAY_SET_FLAGS | READS_FLAGS;
	if (OP_IS_ANY(id, X86_INS_SAL, X86_INS_SAR, X86_INS_SHL, X86_INS_SHR))
		return x86->operands[1].type == X86_OP_IMM && x86->operands[1].imm & 31
			       ? UPDATES | SETS_FLAGS
			       : UPDATES | MAY_SET_FLAGS;
	if (OP_IS_ANY(id, X86_INS_ROL, X86_INS_ROR, X86_INS_SHLD, X86_INS_SHRD))
		return UPDATES | MAY_SET_FLAGS;
	if (id == X86_INS_XADD)
		return UPDATES | WRITES_SECOND | SETS_FLAGS;
	if (id == X86_INS_XCHG)
		return UPDATES | WRITES_SECOND;
	if (id == X86_INS_IMUL && x86->op_count != 1)
		return (x86->op_count == 2 ? UPDATES : WRITES_FIRST) | SETS_FLAGS;
	return 0;
}

static void use_operands(const cs_x86 *x86, unsigned usage, struct op_data_flow *flow)
{
	read_operands(flow, x86, !(usage & READS_FIRST), XMM);
	if (usage & WRITES_FIRST)
		write_operand(flow, &x86->operands[0], XMM);
	if (usage & WRITES_SECOND)
		write_operand(flow, &x86->operands[1], XMM);
	if (usage & SETS_FLAGS)
		flow->writes.general |= OP_X86_ALL_FLAGS;
	if (usage & MAY_SET_FLAGS)
		may_write(flow, OP_X86_ALL_FLAGS);
	if (usage & READS_FLAGS)
		flow->reads.general |= OP_X86_ALL_FLAGS;
	if (usage & READS_CARRY)
		flow->reads.general |= OP_PLACE_CARRY;
}

static void describe_wide_arithmetic(const cs_x86 *x86, bool divides, struct op_data_flow *flow)
{
	const uint8_t size = x86->operands[0].size;
	const uint64_t pair = size == 1 ? RAX : RAX | RDX;
	use_operands(x86, READS_FIRST | SETS_FLAGS, flow);
	flow->reads.general |= divides ? pair : RAX;
	flow->writes.general |= pair;
	flow->keeps |= size < 4 ? pair : 0;
}

/* One that has no rule runs only if all that it might use is known. */
static void describe_integer(const cs_insn *instruction, struct op_data_flow *flow)
{
	const cs_x86 *x86 = &instruction->detail->x86;
	const unsigned id = instruction->id;
	const unsigned usage = usage_of(instruction);
	if (usage) {
		use_operands(x86, usage, flow);
		if (OP_IS_ANY(id, X86_INS_XOR, X86_INS_SUB, X86_INS_SBB) && has_equal_sources(x86))
			flow->reads.general &= ~ALL_GENERAL;
	} else if (id == X86_INS_LEA) {
		flow->reads.general = flow->needs;
		flow->needs = 0;
		write_operand(flow, &x86->operands[0], XMM);
	} else if (id == X86_INS_PUSH || id == X86_INS_POP) {
		use_operands(x86, id == X86_INS_POP ? WRITES_FIRST : READS_FIRST, flow);
		flow->needs |= RSP;
	} else if (id == X86_INS_LEAVE) {
		flow->needs = RBP | RSP;
		flow->writes.general = RBP;
	} else if (OP_IS_ANY(id, X86_INS_CALL, X86_INS_JMP, X86_INS_RET)) {
		flow->needs |= RSP | OP_PLACE_MEMORY;
		if (x86->op_count)
			flow->needs |= places_of(&x86->operands[0], XMM).general;
	} else if (OP_IS_ANY(id, X86_INS_ENDBR64, X86_INS_LFENCE, X86_INS_MFENCE, X86_INS_NOP,
			     X86_INS_PREFETCH, X86_INS_PREFETCHNTA, X86_INS_PREFETCHT0,
			     X86_INS_PREFETCHT1, X86_INS_PREFETCHT2, X86_INS_PREFETCHW,
			     X86_INS_SFENCE, X86_INS_WAIT, X86_INS_CLD, X86_INS_STD)) {
		flow->needs = 0;
	} else if (id == X86_INS_DEC || id == X86_INS_INC) {
		use_operands(x86, UPDATES, flow);
		flow->writes.general |= OP_PLACE_FLAGS;
	} else if (OP_IS_ANY(id, X86_INS_BT, X86_INS_BTC, X86_INS_BTR, X86_INS_BTS)) {
		use_operands(x86, id == X86_INS_BT ? READS_FIRST : UPDATES, flow);
		flow->writes.general |= OP_PLACE_CARRY;
		if (x86->operands[0].type == X86_OP_MEM) /* the bit may be in a later word */
			flow->needs |= flow->reads.general;
	} else if (OP_IS_ANY(id, X86_INS_IMUL, X86_INS_MUL, X86_INS_DIV, X86_INS_IDIV)) {
		describe_wide_arithmetic(x86, id == X86_INS_DIV || id == X86_INS_IDIV, flow);
	} else if (id == X86_INS_MULX) {
		read_operands(flow, x86, 2, XMM);
		flow->reads.general |= RDX;
		write_operand(flow, &x86->operands[0], XMM);
		write_operand(flow, &x86->operands[1], XMM);
	} else if (OP_IS_ANY(id, X86_INS_CBW, X86_INS_CDQE, X86_INS_CWDE)) {
		flow->reads.general = flow->writes.general = RAX;
	} else if (id == X86_INS_CDQ || id == X86_INS_CQO) {
		flow->reads.general = RAX;
		flow->writes.general = RDX;
	} else if (id == X86_INS_CMPXCHG) {
		use_operands(x86, UPDATES | SETS_FLAGS, flow);
		flow->reads.general |= RAX;
		flow->writes.general |= RAX;
	} else if (id == X86_INS_CMPXCHG8B || id == X86_INS_CMPXCHG16B) {
		flow->reads.general = RAX | RDX | RBX | RCX;
		may_write(flow, RAX | RDX | OP_PLACE_FLAGS);
	} else if (id == X86_INS_CPUID) {
		flow->writes.general = RAX | RDX | RBX | RCX;
	} else if (OP_IS_ANY(id, X86_INS_RDTSC, X86_INS_RDTSCP, X86_INS_XGETBV)) {
		flow->writes.general = RAX | RDX;
	} else if (id == X86_INS_LDMXCSR || id == X86_INS_VLDMXCSR) {
		may_write(flow, OP_PLACE_FP_MODE);
	} else if (id == X86_INS_VZEROALL || id == X86_INS_VZEROUPPER) {
		flow->writes.vectors = id == X86_INS_VZEROALL ? UINT64_MAX : OP_X86_UPPER_HALVES;
	} else if (id != X86_INS_STMXCSR && id != X86_INS_VSTMXCSR) {
		flow->needs |= ALL_GENERAL | OP_X86_ALL_FLAGS | OP_PLACE_MEMORY;
	}
}

struct op_x86_flows op_x86_flows_of(const cs_insn *instruction, struct op_x86_encoding encoding)
{
	const cs_x86 *x86 = &instruction->detail->x86;
	const bool legacy = encoding.scheme == OP_X86_LEGACY;
	const uint8_t plain_opcode = legacy && !encoding.map ? encoding.opcode : 0;
	struct op_x86_flows flows = { .main.needs = address_places(x86) };
	if (has_vector_operand(x86) || STARTS_WITH(instruction->mnemonic, "cvt", "vcvt"))
		describe_vector(instruction, !legacy, &flows);
	else if (plain_opcode >= 0xd8 && plain_opcode <= 0xdf)
		describe_x87(instruction, &flows.main);
	else if ((plain_opcode >= 0xa4 && plain_opcode <= 0xa7) ||
		 (plain_opcode >= 0xaa && plain_opcode <= 0xaf))
		describe_string(x86, plain_opcode, &flows.main);
	else if (!legacy || !describe_conditional(x86, encoding, &flows.main))
		describe_integer(instruction, &flows.main);
	return flows;
}
