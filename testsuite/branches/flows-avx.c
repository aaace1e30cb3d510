/* Checks what the emulator takes VEX instructions to read and write, over every opcode that it
 * would run on this CPU. Each is run from two states that differ only where they are marked
 * unknown, and whatever then differs must be unknown too. Prints the encodings that fail. */
#include <stdio.h>

#include "daemon/source/bursts/isa/table.h"
#include "daemon/source/bursts/isa/x86.h"

enum {
	OPERAND_BYTES = 64,
	CARRY = 1,
	OTHER_FLAGS = 0x8c4,
	TRIALS = 6,
};

struct state {
	struct op_x86_cpu cpu;
	uint8_t operand[OPERAND_BYTES];
};

static struct op_disassembler disassembler;
static struct op_x86_stubs stubs;
static unsigned short seed[3];

static size_t lane_of(size_t byte)
{
	return byte < 4 ? 0 : byte < 8 ? 1 : byte < 16 ? 2 : 3;
}

static void randomise(struct state *state, struct op_place_set places, size_t first_byte,
		      size_t end_byte)
{
	for (size_t i = 0; i < 16; i++) {
		const uint64_t any = (uint64_t)jrand48(seed) << 32 ^ (uint32_t)jrand48(seed);
		state->cpu.general[i] ^=
			any & ((places.general >> i & 1 ? 0xff : 0) |
			       (places.general >> (16 + i) & 1 ? ~UINT64_C(0xff) : 0));
		for (size_t byte = 0; byte < 32; byte++)
			if (places.vectors >> (4 * i + lane_of(byte)) & 1)
				state->cpu.vectors[i][byte] = (uint8_t)nrand48(seed);
	}
	state->cpu.flags ^=
		(uint64_t)nrand48(seed) & ((places.general & OP_PLACE_CARRY ? CARRY : 0U) |
					   (places.general & OP_PLACE_FLAGS ? OTHER_FLAGS : 0U));
	if (places.general & OP_PLACE_FP_MODE)
		state->cpu.mxcsr =
			op_isa_x86_64.fp_modes[nrand48(seed) % OP_FP_MODE_COUNT].fp_control;
	for (size_t i = first_byte; i < end_byte; i++)
		state->operand[i] = (uint8_t)nrand48(seed);
}

static struct op_place_set differences(const struct op_x86_cpu *a, const struct op_x86_cpu *b)
{
	struct op_place_set places = { 0 };
	for (size_t i = 0; i < 16; i++) {
		const uint64_t bits = a->general[i] ^ b->general[i];
		places.general |= (uint64_t) !!(bits & 0xff) << i | (uint64_t) !!(bits >> 8)
									    << (16 + i);
		for (size_t byte = 0; byte < 32; byte++)
			if (a->vectors[i][byte] != b->vectors[i][byte])
				places.vectors |= UINT64_C(1) << (4 * i + lane_of(byte));
	}
	places.general |= ((a->flags ^ b->flags) & CARRY ? OP_PLACE_CARRY : 0) |
			  ((a->flags ^ b->flags) & OTHER_FLAGS ? OP_PLACE_FLAGS : 0);
	return places;
}

static void run(const struct op_x86_instruction *instruction, struct state *state)
{
	memcpy(stubs.arena, state->operand, OPERAND_BYTES);
	op_x86_stub_run(instruction->stub, &state->cpu);
	memcpy(state->operand, stubs.arena, OPERAND_BYTES);
}

static bool is_right(const struct op_x86_instruction *instruction, bool sources_unknown)
{
	const struct op_x86_flows *flows = &instruction->flows;
	const struct op_x86_operand *memory = &instruction->memory;
	struct op_taint taint = { .unknown = flows->main.reads };
	if (!sources_unknown)
		taint.unknown =
			(struct op_place_set){ ~taint.unknown.general, ~taint.unknown.vectors };
	taint.unknown.general &= ~flows->main.needs;
	struct state a = { 0 };
	randomise(&a, (struct op_place_set){ UINT64_MAX, UINT64_MAX }, 0, OPERAND_BYTES);
	struct state b = a;
	const bool replaced = memory->stores && !(flows->main.keeps & OP_PLACE_MEMORY);
	randomise(&b, taint.unknown, sources_unknown || replaced ? 0 : memory->size, OPERAND_BYTES);
	const struct state before = a;
	run(instruction, &a);
	run(instruction, &b);

	op_taint_apply(&taint, flows->rest);
	op_taint_step(&taint, &flows->main);
	op_taint_load(&taint, sources_unknown && memory->loads ? OP_TAINT_UNKNOWN : 0);
	const struct op_place_set changed = differences(&a.cpu, &b.cpu);
	const size_t stored = memory->stores ? memory->size : 0;
	return !(changed.general & ~taint.unknown.general) &&
	       !(changed.vectors & ~taint.unknown.vectors) &&
	       !memcmp(a.operand + stored, before.operand + stored, OPERAND_BYTES - stored) &&
	       (taint.result || !memcmp(a.operand, b.operand, stored));
}

int main(void)
{
	unsigned right = 0, wrong = 0;
	for (unsigned n = 1 << 17; n < 4 << 17; n++) {
		const unsigned map = n >> 17, opcode = n >> 9 & 0xff, reg = n >> 6 & 7;
		const unsigned wide = n >> 5 & 1, vvvv = n & 16 ? 15 : 6,
			       length_and_prefix = n >> 1 & 7;
		const bool is_group = (opcode >= 0x71 && opcode <= 0x73) || opcode == 0xf3;
		if (reg != 3 && !is_group)
			continue;
		uint8_t bytes[2 * OP_X86_LONGEST] = {
			0xc4,
			(uint8_t)(0xe0 | map),
			(uint8_t)(wide << 7 | vvvv << 3 | length_and_prefix),
			(uint8_t)opcode,
			(uint8_t)((n & 1 ? 0xc0 : 0) | reg << 3 | 6),
			(uint8_t)nrand48(seed),
		};
		struct op_x86_instruction instruction = { 0 };
		op_x86_describe(&disassembler, &stubs, bytes, &instruction);
		bool fits = true;
		for (unsigned trial = 0; instruction.stub && fits && trial < TRIALS; trial++)
			fits = is_right(&instruction, trial % 2);
		const cs_insn *decoded = disassembler.instruction;
		if (!fits)
			printf("wrong: %s %s\n", decoded->mnemonic, decoded->op_str);
		right += instruction.stub && fits;
		wrong += !fits;
	}
	/* LOCK NEG with a REX prefix that the CPU ignores. Its stub would use real memory. */
	uint8_t stray_rex[2 * OP_X86_LONGEST] = { 0xf0, 0x49, 0x3e, 0xf6, 0x1a };
	struct op_x86_instruction negation = { 0 };
	op_x86_describe(&disassembler, &stubs, stray_rex, &negation);
	wrong += negation.action != OP_X86_REFUSE;
	printf("%u right\n%u wrong\n", right, wrong);
	op_disassembler_release(&disassembler);
	op_x86_stubs_release(&stubs);
	return wrong != 0;
}
