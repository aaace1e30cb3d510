/* flows aarch64|arm|thumb COUNT: checks what the emulator takes Arm instructions to read and write.
 *
 * Each random instruction is run twice in Unicorn, from states that differ only where they are
 * marked unknown. Whatever then differs must be unknown too, and memory must be touched only where
 * that was foreseen. Prints the instructions that fail. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "daemon/source/bursts/isa/table.h"

enum {
	DATA_BYTES = 1 << 20,
	CODE = 1 << 24,
	CODE_BYTES = 4 << 20,
	THUMB_BIT = 0x20,
};

/* Flags, by their bits in NZCV or CPSR. */
#define NZ 0xc0000000U
#define CV 0x30000000U
#define GE 0x000f0000U

struct outcome {
	struct op_registers registers;
	uint64_t lowest, highest; /* of the bytes that were touched; the latter is one past */
	uint64_t stored;          /* a sum of the values */
};

static const struct op_isa *isa;
static bool thumb;
static uc_engine *engine;
static uc_context *pristine;
static uint8_t data[DATA_BYTES];
static struct outcome *running;
static uint8_t loaded_byte;
static unsigned short seed[3];

static uint64_t any(void)
{
	return (uint64_t)jrand48(seed) << 32 ^ (uint32_t)jrand48(seed);
}

static bool is_64_bit(void)
{
	return isa == &op_isa_aarch64;
}

static void on_access(uc_engine *unused, uc_mem_type type, uint64_t address, int size,
		      int64_t value, void *argument)
{
	(void)unused, (void)argument;
	running->lowest = OP_MIN(running->lowest, address);
	running->highest = OP_MAX(running->highest, address + (uint64_t)size);
	if (type == UC_MEM_WRITE)
		running->stored = running->stored * 31 +
				  ((uint64_t)value << (64 - 8 * size) >> (64 - 8 * size));
	else if (address < DATA_BYTES - 8)
		memset(data + address, loaded_byte, (size_t)size);
}

/* Gives new values to these places. An address is kept small, so that it leads to the data. */
static void randomise(struct op_registers *registers, struct op_place_set places,
		      uint64_t addresses)
{
	const size_t lane_bytes = is_64_bit() ? 16 : 4;
	for (size_t i = 0; i < (is_64_bit() ? 32U : 15U); i++)
		if (places.general >> i & 1)
			registers->general[i] =
				addresses >> i & 1
					? 0x8200 + any() % 4 * 0x400
					: any() >> (is_64_bit() ? 0 : 32) >> (any() % 2 * 27);
	for (size_t i = 0; i < (is_64_bit() ? 512U : 256U); i++)
		if (places.vectors >> (i / lane_bytes) & 1)
			registers->vectors[i] = (uint8_t)any();
	const uint64_t flags =
		(places.general & OP_PLACE_FLAGS ? (is_64_bit() ? NZ | CV : NZ) : 0) |
		(places.general & OP_PLACE_CARRY && !is_64_bit() ? CV : 0) |
		(places.general & OP_PLACE_LANE_FLAGS && !is_64_bit() ? GE : 0);
	registers->flags ^= any() & flags;
	if (places.general & OP_PLACE_FP_MODE)
		registers->fp_control = isa->fp_modes[any() % OP_FP_MODE_COUNT].fp_control;
}

static struct op_place_set differences(const struct op_registers *a, const struct op_registers *b)
{
	const size_t lane_bytes = is_64_bit() ? 16 : 4;
	struct op_place_set places = { 0 };
	for (size_t i = 0; i < 32; i++)
		places.general |= (uint64_t)(a->general[i] != b->general[i]) << i;
	for (size_t i = 0; i < (is_64_bit() ? 512U : 256U); i++)
		places.vectors |= (uint64_t)(a->vectors[i] != b->vectors[i]) << (i / lane_bytes);
	const uint64_t flags = a->flags ^ b->flags;
	places.general |=
		(flags & NZ ? OP_PLACE_FLAGS : 0) | (flags & GE ? OP_PLACE_LANE_FLAGS : 0);
	if (flags & CV)
		places.general |= is_64_bit() ? OP_PLACE_FLAGS : OP_PLACE_CARRY;
	return places;
}

/* False if Unicorn refuses it. */
static bool run(struct outcome *state, size_t size)
{
	struct op_registers *registers = &state->registers;
	running = state;
	state->lowest = UINT64_MAX;
	uc_context_restore(engine, pristine);
	const uint64_t start = isa->prepare(engine, registers);
	for (const struct op_register_range *r = isa->registers; r->count; r++)
		for (int i = 0; i < r->count; i++)
			uc_reg_write(engine, r->first + i,
				     (char *)registers + r->offset + (size_t)i * r->stride);
	uint64_t pc = 0;
	if (uc_emu_start(engine, start, registers->pc + size, 0, 1) ||
	    uc_reg_read(engine, isa->pc, &pc) || pc != registers->pc + size)
		return false;
	for (const struct op_register_range *r = isa->registers; r->count; r++)
		for (int i = 0; i < r->count; i++)
			uc_reg_read(engine, r->first + i,
				    (char *)registers + r->offset + (size_t)i * r->stride);
	uc_reg_read(engine, is_64_bit() ? UC_ARM64_REG_NZCV : UC_ARM_REG_CPSR, &registers->flags);
	return true;
}

/* The emulator ends a burst at an access that it did not foresee, but only where Unicorn tells it.
 */
static bool strays(const struct op_access *access, const struct op_registers *before,
		   const struct outcome *after)
{
	if (!after->highest || after->lowest >= CODE - OP_PAGE_BYTES * 256)
		return false;
	const uint64_t start =
		op_access_address(access, before->general[access->base],
				  before->general[access->index], isa->arch->word_bytes);
	const bool crosses = start / 1024 != (start + access->size - 1) / 1024;
	return !crosses && (after->lowest != start || after->highest != start + access->size);
}

/* NULL if all is well. */
static const char *check(const struct op_emulated_step *step, uint64_t pc, bool sources_unknown,
			 bool *ran)
{
	const struct op_data_flow *flow = &step->flow;
	struct outcome a = { .registers = { .pc = pc, .flags = thumb ? THUMB_BIT : 0 } };
	const uint64_t addresses = step->access.size ? flow->needs : 0;
	randomise(&a.registers, (struct op_place_set){ UINT64_MAX, UINT64_MAX }, addresses);
	struct op_taint taint = { .unknown = { ~flow->reads.general, ~flow->reads.vectors } };
	if (sources_unknown)
		taint.unknown = flow->reads;
	taint.unknown.general = (taint.unknown.general | OP_PLACE_MACHINE) & ~flow->needs;
	struct outcome b = a;
	randomise(&b.registers, taint.unknown, addresses);
	const struct op_registers before = a.registers;
	const bool loads_unknown = sources_unknown && step->access.loads;

	loaded_byte = 0x5a;
	*ran = run(&a, step->size);
	loaded_byte = loads_unknown ? 0xa5 : 0x5a;
	*ran = *ran && run(&b, step->size);
	if (!*ran)
		return NULL;
	op_taint_step(&taint, flow);
	op_taint_load(&taint, loads_unknown ? OP_TAINT_UNKNOWN : 0);
	const struct op_place_set changed = differences(&a.registers, &b.registers);
	if ((changed.general & ~taint.unknown.general) ||
	    (changed.vectors & ~taint.unknown.vectors))
		return "a register";
	if (a.stored != b.stored && (!taint.result || !step->access.stores))
		return "a store";
	return strays(&step->access, &before, &a) || a.lowest != b.lowest ? "an address" : NULL;
}

static void start_engine(void)
{
	uc_hook hook;
	if (uc_open(isa->unicorn_arch, isa->unicorn_mode, &engine) ||
	    uc_ctl_set_cpu_model(engine, isa->cpu_model) ||
	    uc_mem_map_ptr(engine, 0, DATA_BYTES, UC_PROT_READ | UC_PROT_WRITE, data) ||
	    uc_mem_map(engine, CODE, CODE_BYTES, UC_PROT_READ | UC_PROT_EXEC) ||
	    uc_hook_add(engine, &hook, UC_HOOK_MEM_READ | UC_HOOK_MEM_WRITE, on_access, NULL, 1,
			0) ||
	    uc_context_alloc(engine, &pristine) || uc_context_save(engine, pristine))
		errx(1, "cannot start Unicorn");
}

/* Uniform words would be mostly of a few large classes, so half have more zeroes or more ones. */
static uint32_t random_instruction(void)
{
	uint32_t word = (uint32_t)any();
	const uint64_t pair = any();
	const uint32_t quarter = (uint32_t)pair & (uint32_t)(pair >> 32);
	if (any() % 2)
		word = any() % 2 ? word & ~quarter : word | quarter;
	if (is_64_bit())
		return any() % 2 ? word : (word & ~0x80000000U) | 0x0e000000U;
	if (thumb)
		return any() % 4 ? word | 0xe800 : word;
	return any() % 4 ? word | 0xe0000000U : word;
}

static bool is_left_out(uint32_t word, const cs_insn *decoded)
{
	if (is_64_bit()) /* Unicorn aborts at undefined instructions among those for half floats */
		return (word & 0x8f60c400) == 0x0e400400 || (word & 0x8f7e0c00) == 0x0e780800;
	if (thumb && (word & 0xff00) == 0xbf00) /* IT */
		return true;
	/* These are unpredictable: CLZ or REV with two different copies of its source, LDRD that
	 * may load its own offset, and a list that runs past D31. */
	if (thumb && (word & 0xffd0) == 0xfa90 && (word & 15) != (word >> 16 & 15))
		return true;
	if (!thumb && decoded->id == ARM_INS_LDRD && (word & 14) == (word >> 12 & 14))
		return true;
	const char *last = strstr(decoded->op_str, "{d2");
	last = last ? last : strstr(decoded->op_str, "{d3");
	return last && strtoul(last + 2, NULL, 10) > 25;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "use flows aarch64|arm|thumb COUNT");
	isa = strcmp(argv[1], "aarch64") ? &op_isa_arm : &op_isa_aarch64;
	thumb = !strcmp(argv[1], "thumb");
	start_engine();
	struct op_disassembler disassembler = { 0 };
	unsigned long wanted = strtoul(argv[2], NULL, 10), wrong = 0;
	for (uint64_t pc = CODE; wanted && pc < CODE + CODE_BYTES - 8;) {
		const uint32_t word = random_instruction();
		const struct op_emulated_step step =
			isa->examine(&disassembler, (const uint8_t *)&word, sizeof word, pc, thumb);
		if (step.kind != OP_STEP_PLAIN || is_left_out(word, disassembler.instruction))
			continue;
		uc_mem_write(engine, pc, &word, sizeof word);
		uc_ctl_remove_cache(engine, pc,
				    pc + sizeof word); /* an earlier one may have led here */
		bool ran;
		const char *fault = check(&step, pc, false, &ran);
		if (ran && !fault)
			fault = check(&step, pc, true, &ran);
		if (fault)
			printf("wrong about %s: %08" PRIx32 " %s %s\n", fault, word,
			       disassembler.instruction ? disassembler.instruction->mnemonic : "",
			       disassembler.instruction ? disassembler.instruction->op_str : "");
		wrong += fault != NULL;
		wanted -= ran;
		pc += 8;
	}
	op_disassembler_release(&disassembler);
	uc_context_free(pristine);
	uc_close(engine);
	return wrong || wanted;
}
