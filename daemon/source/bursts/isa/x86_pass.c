/* Gets past the x86-64 instructions that Unicorn lacks or gets wrong. Most are run on this CPU. The
 * rest are skipped, which leaves what they write unknown. */
#include "daemon/source/bursts/isa/x86.h"

enum {
	FS_PREFIX = 0x64,
	GS_PREFIX = 0x65,
	ADDRESS_SIZE_PREFIX = 0x67,
	STATUS_FLAGS = 0x8d5,
	MXCSR_MASKS = 0x1f80, /* so that no instruction traps here */
	MXCSR_FLUSHES = 0x8040,
	FLOAT_EXPONENT = 0x7f800000, /* all set in a NaN, and in the upper half of a double one */
	MOST_IN_A_ROW = 4096,
};

static bool has_prefix(const uint8_t *bytes, struct op_x86_encoding encoding, int prefix)
{
	return memchr(bytes, prefix, encoding.prefix_count);
}

/* The bits that extend a base, in bit 0, and an index, in bit 1. */
static unsigned register_extensions(const uint8_t *bytes, struct op_x86_encoding encoding)
{
	const uint8_t *prefix = bytes + encoding.prefix_count;
	if (encoding.scheme == OP_X86_LEGACY)
		return (*prefix & 0xf0) == 0x40 ? *prefix & 3U : 0;
	return *prefix == 0xc5 ? 0 : ~(unsigned)prefix[1] >> 5 & 3;
}

/* Reads the ModRM byte and what belongs to it, and returns the offset after them. A displacement
 * from the program counter is left for the caller to complete. */
static size_t read_operand(const uint8_t *bytes, struct op_x86_encoding encoding,
			   struct op_x86_operand *out, bool *from_pc)
{
	size_t at = encoding.modrm_at;
	const unsigned mod = bytes[at] >> 6;
	unsigned base = bytes[at++] & 7U;
	const unsigned extensions = register_extensions(bytes, encoding);
	*out = (struct op_x86_operand){ .base = OP_X86_NO_REGISTER, .index = OP_X86_NO_REGISTER };
	*from_pc = !mod && base == OP_X86_RBP;
	if (mod == 3)
		return at;
	if (base == OP_X86_RSP) {
		const unsigned index = (bytes[at] >> 3 & 7U) | (extensions & 2) << 2;
		out->index = index == OP_X86_RSP ? OP_X86_NO_REGISTER : (uint8_t)index;
		out->scale = bytes[at] >> 6;
		base = bytes[at++] & 7U;
	}
	if (mod || base != OP_X86_RBP)
		out->base = (uint8_t)(base | (extensions & 1) << 3);
	out->segment_prefix = has_prefix(bytes, encoding, FS_PREFIX)   ? FS_PREFIX
			      : has_prefix(bytes, encoding, GS_PREFIX) ? GS_PREFIX
								       : 0;
	if (mod == 1) {
		out->displacement = (uint64_t)(int8_t)bytes[at];
		return at + 1;
	}
	if (mod != 2 && out->base != OP_X86_NO_REGISTER)
		return at;
	int32_t displacement;
	memcpy(&displacement, bytes + at, sizeof displacement);
	out->displacement = (uint64_t)displacement;
	return at + sizeof displacement;
}

static bool avx_has_immediate(struct op_x86_encoding encoding)
{
	return encoding.map == 3 ||
	       (encoding.map == 1 &&
		OP_IS_ANY(encoding.opcode, 0x70, 0x71, 0x72, 0x73, 0xc2, 0xc4, 0xc5, 0xc6));
}

static enum op_x86_action action_for(const cs_insn *instruction, struct op_x86_encoding encoding,
				     const struct op_data_flow *flow)
{
	const unsigned id = instruction->id;
	const enum op_x86_action replacement = op_x86_replacement(instruction);
	if (replacement)
		return replacement;
	if (id == X86_INS_VLDMXCSR)
		return OP_X86_LOAD_MXCSR;
	if (id == X86_INS_VZEROUPPER)
		return OP_X86_ZERO_UPPER_HALVES;
	if (id == X86_INS_VZEROALL)
		return OP_X86_ZERO_VECTORS;
	if (OP_IS_ANY(id, X86_INS_PREFETCH, X86_INS_PREFETCHW, X86_INS_VSTMXCSR))
		return OP_X86_SKIP;
	if (OP_IS_ANY(id, X86_INS_ADCX, X86_INS_ADOX, X86_INS_BSF, X86_INS_BSR, X86_INS_CMPXCHG,
		      X86_INS_CRC32, X86_INS_LZCNT, X86_INS_PCMPESTRI, X86_INS_PCMPESTRM,
		      X86_INS_PCMPISTRI, X86_INS_PCMPISTRM, X86_INS_POPCNT, X86_INS_SHA1MSG1,
		      X86_INS_SHA1MSG2, X86_INS_SHA1NEXTE, X86_INS_SHA1RNDS4, X86_INS_SHA256MSG1,
		      X86_INS_SHA256MSG2, X86_INS_SHA256RNDS2, X86_INS_NEG, X86_INS_SHLD,
		      X86_INS_SHRD))
		return OP_X86_RUN_NATIVELY;
	if (encoding.scheme == OP_X86_LEGACY &&
	    (op_x86_is_horizontal(instruction) || op_x86_is_float(flow, encoding)))
		return OP_X86_RUN_NATIVELY;
	if (encoding.scheme != OP_X86_VEX || id == X86_INS_VMASKMOVDQU)
		return OP_X86_REFUSE;
	return strstr(instruction->mnemonic, "gather") ? OP_X86_SKIP : OP_X86_RUN_NATIVELY;
}

static void note_memory_use(const cs_insn *decoded, struct op_x86_encoding encoding,
			    struct op_x86_instruction *instruction)
{
	const cs_x86 *x86 = &decoded->detail->x86;
	struct op_x86_operand *memory = &instruction->memory;
	for (size_t i = 0; i < x86->op_count; i++)
		if (x86->operands[i].type == X86_OP_MEM) {
			memory->size = x86->operands[i].size;
			memory->stores = !i && instruction->action != OP_X86_LOAD_MXCSR;
			memory->loads = !memory->stores || (encoding.scheme == OP_X86_LEGACY &&
							    decoded->id != X86_INS_MOVBE);
		}
	if (decoded->id == X86_INS_VCOMISS || decoded->id == X86_INS_VCOMISD)
		memory->size = decoded->id == X86_INS_VCOMISS ? 4 : 8; /* Capstone says 16 */
	if (decoded->id == X86_INS_FNSTSW)
		memory->size = 2;
	if (decoded->id == X86_INS_PREFETCH || decoded->id == X86_INS_PREFETCHW)
		memory->stores = false;
	if (instruction->action == OP_X86_SKIP)
		memory->loads = false;
}

/* Only what the opcode itself depends on is kept of the prefixes. */
static const void *make_stub(struct op_x86_stubs *stubs, const uint8_t *bytes,
			     struct op_x86_encoding encoding, int immediate)
{
	uint8_t head[OP_X86_LONGEST];
	size_t size = 0;
	for (size_t i = 0; i <= encoding.modrm_at; i++)
		if (i >= encoding.prefix_count || bytes[i] == 0x66 || bytes[i] >= 0xf2)
			head[size++] = bytes[i];
	return op_x86_stub_for(stubs, head, size, immediate);
}

static void describe_decoded(struct op_disassembler *disassembler, struct op_x86_stubs *stubs,
			     const uint8_t *bytes, struct op_x86_encoding encoding,
			     size_t operand_end, struct op_x86_instruction *instruction)
{
	const cs_insn *decoded = op_disassemble(disassembler, CS_ARCH_X86, CS_MODE_64, bytes,
						OP_X86_LONGEST - 1, instruction->key);
	/* After a REX prefix that is not the last one, `encoding` has a prefix for the opcode. */
	if (!decoded || (!encoding.map && encoding.opcode != decoded->detail->x86.opcode[0]))
		return;
	const bool sizes_agree = encoding.scheme == OP_X86_VEX ? decoded->size == instruction->size
							       : decoded->size - operand_end <= 1;
	instruction->size = (uint8_t)decoded->size;
	instruction->flows = op_x86_flows_of(decoded, encoding);
	instruction->action = action_for(decoded, encoding, &instruction->flows.main);
	note_memory_use(decoded, encoding, instruction);
	if (decoded->id == X86_INS_RDTSCP) /* it also tells which CPU this is */
		instruction->flows.rest =
			(struct op_data_flow){ .reads.general = OP_PLACE_MACHINE,
					       .writes.general = OP_X86_GENERAL(OP_X86_RCX) };
	if (instruction->action != OP_X86_RUN_NATIVELY)
		return;
	const struct op_data_flow *flow = &instruction->flows.main;
	if (sizes_agree && !(flow->needs & OP_PLACE_MEMORY) &&
	    !((flow->reads.general | flow->writes.general) &
	      (OP_X86_GENERAL(OP_X86_RSP) | OP_PLACE_FP_STATUS)))
		instruction->stub =
			make_stub(stubs, bytes, encoding,
				  decoded->size > operand_end ? bytes[operand_end] : -1);
	if (!instruction->stub)
		instruction->action = OP_X86_REFUSE;
}

static uint64_t address_places(const struct op_x86_operand *memory)
{
	return (memory->base != OP_X86_NO_REGISTER ? OP_X86_GENERAL(memory->base) : 0) |
	       (memory->index != OP_X86_NO_REGISTER ? OP_X86_GENERAL(memory->index) : 0) |
	       (memory->segment_prefix == FS_PREFIX ? OP_PLACE_THREAD_POINTER : 0) |
	       (memory->segment_prefix == GS_PREFIX ? OP_PLACE_GS_BASE : 0);
}

void op_x86_describe(struct op_disassembler *disassembler, struct op_x86_stubs *stubs,
		     uint8_t bytes[2 * OP_X86_LONGEST], struct op_x86_instruction *instruction)
{
	const struct op_x86_encoding encoding = op_x86_encoding_of(bytes);
	struct op_x86_operand *memory = &instruction->memory;
	bool from_pc;
	if (has_prefix(bytes, encoding, ADDRESS_SIZE_PREFIX))
		return;
	/* Capstone 4 lacks VBROADCASTI128, which does the same as VBROADCASTF128. */
	if (encoding.scheme == OP_X86_VEX && encoding.map == 2 && encoding.opcode == 0x5a)
		bytes[encoding.modrm_at - 1] = 0x1a;
	const size_t operand_end = read_operand(bytes, encoding, memory, &from_pc);
	instruction->size = (uint8_t)(operand_end + avx_has_immediate(encoding));
	if (!op_x86_describe_avx512(bytes, encoding, instruction))
		describe_decoded(disassembler, stubs, bytes, encoding, operand_end, instruction);
	if (from_pc)
		memory->displacement += instruction->key + instruction->size;
	struct op_data_flow *flow = &instruction->flows.main;
	flow->needs = memory->loads || memory->stores ? address_places(memory) : 0;
	if (instruction->action == OP_X86_SKIP)
		flow->reads.general |= OP_PLACE_MACHINE;
}

/* NULL if its code cannot be read. */
static const struct op_x86_instruction *instruction_at(struct op_vm *vm, uint64_t pc)
{
	struct op_x86_state *state = vm->own;
	struct op_x86_instruction *instruction = op_table_find(&state->instructions, &pc);
	if (!instruction) {
		uint8_t bytes[2 * OP_X86_LONGEST] = { 0 };
		op_memory_read(&vm->memory, pc, bytes, OP_X86_LONGEST);
		if (vm->memory.too_late || !(instruction = op_table_put(&state->instructions, &pc)))
			return NULL;
		op_x86_describe(vm->cache->disassemblers, vm->cache->own, bytes, instruction);
	}
	return op_memory_touch(&vm->memory, pc, OP_MAX(instruction->size, 1U), OP_PAGE_CODE)
		       ? instruction
		       : NULL;
}

static uint64_t address_of(const struct op_vm *vm, const struct op_x86_operand *memory)
{
	uint64_t address = memory->displacement;
	if (memory->base != OP_X86_NO_REGISTER)
		address += op_vm_general(vm, memory->base);
	if (memory->index != OP_X86_NO_REGISTER)
		address += op_vm_general(vm, memory->index) << memory->scale;
	if (memory->segment_prefix)
		address += op_vm_register(vm, memory->segment_prefix == FS_PREFIX
						      ? UC_X86_REG_FS_BASE
						      : UC_X86_REG_GS_BASE);
	return address;
}

/* A register that is written is copied in too, since a part of it may be kept. */
static void run_natively(struct op_vm *vm, const struct op_x86_instruction *instruction)
{
	const struct op_x86_flows *flows = &instruction->flows;
	const struct op_place_set written = flows->main.writes;
	struct op_place_set used = written;
	op_place_set_add(&used, flows->main.reads);
	op_place_set_add(&used, flows->rest.reads);
	struct op_x86_state *state = vm->own;

	struct op_x86_cpu cpu = { .mxcsr = MXCSR_MASKS };
	uint64_t flags = 0;
	if (used.general & OP_X86_ALL_FLAGS)
		flags = op_vm_register(vm, UC_X86_REG_EFLAGS);
	cpu.flags = flags & STATUS_FLAGS;
	if (used.general & OP_PLACE_FP_MODE)
		cpu.mxcsr |= op_vm_register(vm, UC_X86_REG_MXCSR) & 0xffff;
	for (unsigned i = 0; i < 16; i++) {
		if (used.general & OP_X86_GENERAL(i))
			cpu.general[i] = op_vm_general(vm, i);
		if (used.vectors & OP_X86_LANES(i, 15)) {
			uc_reg_read(vm->engine, UC_X86_REG_XMM0 + (int)i, cpu.vectors[i]);
			memcpy(cpu.vectors[i] + 16, state->upper_halves[i], 16);
		}
	}
	op_x86_stub_run(instruction->stub, &cpu);
	for (unsigned i = 0; i < 16; i++) {
		if (written.general & OP_X86_GENERAL(i))
			op_vm_set_general(vm, i, cpu.general[i]);
		if (written.vectors & OP_X86_LANES(i, 15)) {
			uc_reg_write(vm->engine, UC_X86_REG_XMM0 + (int)i, cpu.vectors[i]);
			memcpy(state->upper_halves[i], cpu.vectors[i] + 16, 16);
		}
	}
	flags = (flags & ~(uint64_t)STATUS_FLAGS) | (cpu.flags & STATUS_FLAGS);
	if (written.general & OP_X86_ALL_FLAGS)
		uc_reg_write(vm->engine, UC_X86_REG_EFLAGS, &flags);
}

static void read_counter(struct op_vm *vm)
{
	uint64_t count;
	if (!op_clocks_counter(&vm->clocks, &count))
		op_taint_spread(&vm->taint, OP_TAINT_UNKNOWN);
	op_vm_set_general(vm, OP_X86_RAX, (uint32_t)count);
	op_vm_set_general(vm, OP_X86_RDX, count >> 32);
}

static void zero_vectors(struct op_vm *vm, bool whole)
{
	struct op_x86_state *state = vm->own;
	memset(state->upper_halves, 0, sizeof state->upper_halves);
	for (int i = 0; whole && i < 16; i++)
		uc_reg_write(vm->engine, UC_X86_REG_XMM0 + i, (const uint64_t[2]){ 0 });
}

static enum op_ledger_item perform(struct op_vm *vm, const struct op_x86_instruction *instruction)
{
	const struct op_x86_operand *memory = &instruction->memory;
	uint8_t scratch[UINT8_MAX] = { 0 };
	const struct op_x86_stubs *stubs = vm->cache->own;
	uint8_t *operand = instruction->stub ? stubs->arena : scratch;
	if (instruction->action == OP_X86_REFUSE)
		return OP_LEDGER_ENDED_INSTRUCTION;
	op_taint_apply(&vm->taint, instruction->flows.rest);
	if (!op_taint_step(&vm->taint, &instruction->flows.main))
		return OP_LEDGER_ENDED_UNKNOWN;
	const bool uses_memory = memory->loads || memory->stores;
	const uint64_t address = uses_memory ? address_of(vm, memory) : 0;
	if (uses_memory && !op_memory_read(&vm->memory, address, operand, memory->size))
		return OP_LEDGER_ENDED_MEMORY;
	if (memory->loads && !op_vm_note_load(vm, address, memory->size))
		return OP_LEDGER_ENDED_UNKNOWN;

	if (instruction->action == OP_X86_RUN_NATIVELY)
		run_natively(vm, instruction);
	else if (instruction->action == OP_X86_READ_COUNTER)
		read_counter(vm);
	else if (instruction->action == OP_X86_LOAD_MXCSR)
		uc_reg_write(vm->engine, UC_X86_REG_MXCSR, operand);
	else if (instruction->action != OP_X86_SKIP)
		zero_vectors(vm, instruction->action == OP_X86_ZERO_VECTORS);

	if (!memory->stores)
		return 0;
	if (!op_memory_write(&vm->memory, address, operand, memory->size))
		return OP_LEDGER_ENDED_MEMORY;
	op_vm_note_store(vm, address, memory->size);
	return 0;
}

bool op_x86_needs_cpu(const struct op_vm *vm, const struct op_emulated_step *step)
{
	for (int i = 0; i < 16; i++) {
		if (!(step->flow.reads.vectors & OP_X86_LANES(i, 15)))
			continue;
		uint32_t words[4];
		uc_reg_read(vm->engine, UC_X86_REG_XMM0 + i, words);
		for (size_t j = 0; j < OP_COUNT_OF(words); j++)
			if ((words[j] & FLOAT_EXPONENT) == FLOAT_EXPONENT)
				return true;
	}
	return op_vm_register(vm, UC_X86_REG_MXCSR) & MXCSR_FLUSHES;
}

/* Going back to Unicorn is slow, so consecutive AVX instructions are done in one go. */
static bool avx_follows(struct op_vm *vm, uint64_t pc)
{
	const uint8_t *next = op_memory_at(&vm->memory, pc, OP_PAGE_CODE);
	return next && (*next == 0xc4 || *next == 0xc5 || *next == 0x62) &&
	       !op_table_find(&vm->intercepts.table, &pc);
}

enum op_ledger_item op_x86_pass(struct op_vm *vm, uint64_t *pc)
{
	size_t count = 0;
	do {
		const struct op_x86_instruction *instruction = instruction_at(vm, *pc);
		const enum op_ledger_item why =
			instruction ? perform(vm, instruction) : OP_LEDGER_ENDED_INSTRUCTION;
		if (why)
			return why;
		*pc += instruction->size;
	} while (++count < MOST_IN_A_ROW && avx_follows(vm, *pc));
	return 0;
}
