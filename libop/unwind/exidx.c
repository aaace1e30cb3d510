#include "libop/unwind/exidx.h"

#include "libop/base/vec.h"

enum {
	ENTRY_BYTES = 8,
	CANNOT_UNWIND = 1,
	MOST_WORDS = 16
};
enum {
	R_THUMB_FP = 7,
	R_FP = 11,
	R_SP = 13,
	R_LR = 14,
	R_PC = 15,
	REGISTERS = 16
};
#define COMPACT (UINT32_C(1) << 31)

/* A 31-bit offset from the word's own address. */
static uint32_t relative(uint32_t word, uint32_t vaddr)
{
	return vaddr + (word & 0x40000000 ? word | COMPACT : word & ~COMPACT);
}

/* An entry is two words: where its function starts, and how to unwind it. */
static uint32_t word_of(const struct op_exidx *exidx, size_t position, size_t word)
{
	struct op_cursor entry = exidx->index;
	op_cursor_take(&entry, position * ENTRY_BYTES + word * sizeof(uint32_t));
	return op_cursor_u32(&entry);
}

uint32_t op_exidx_function(const struct op_exidx *exidx, size_t position)
{
	return relative(word_of(exidx, position, 0),
			exidx->index_vaddr + (uint32_t)position * ENTRY_BYTES);
}

/* The unwinding instructions of one entry. */
struct program {
	uint8_t bytes[4 * MOST_WORDS];
	size_t size;
};

static void add_bytes(struct program *program, uint32_t word, unsigned count)
{
	while (count--)
		program->bytes[program->size++] = (uint8_t)(word >> 8 * count);
}

/* `word` is the entry's second; `rest` is what follows the word that it leads to. */
static bool read_program(const struct op_exidx *exidx, uint32_t word, uint32_t vaddr,
			 struct program *program)
{
	struct op_cursor rest = { 0 };
	if (word == CANNOT_UNWIND)
		return false;
	if (!(word & COMPACT)) {
		rest = exidx->bytes_at(exidx->argument, relative(word, vaddr));
		word = op_cursor_u32(&rest);
	}
	unsigned more = 0;
	if (!(word & COMPACT)) { /* GCC's personality routines keep the usual program after it */
		word = op_cursor_u32(&rest);
		more = word >> 24;
		add_bytes(program, word, 3);
	} else if (word >> 24 == 0x80) {
		add_bytes(program, word, 3);
	} else {
		more = word >> 24 <= 0x82 ? word >> 16 & 0xff : MOST_WORDS;
		add_bytes(program, word, 2);
	}
	if (more >= MOST_WORDS)
		return false;
	while (more--)
		add_bytes(program, op_cursor_u32(&rest), 4);
	return !rest.failed;
}

/* The virtual stack pointer, and where each register was popped from, as offsets from a base. */
struct machine {
	enum op_user_register base;
	int64_t offset;
	uint32_t popped;
	int64_t slots[REGISTERS];
};

static void pop(struct machine *machine, uint32_t registers)
{
	machine->popped |= registers;
	for (unsigned i = 0; i < REGISTERS; i++)
		if (registers >> i & 1) {
			machine->slots[i] = machine->offset;
			machine->offset += 4;
		}
}

/* The bytes that popping floating-point or iWMMXt registers skips; -1 for any other instruction. */
static int coprocessor_bytes(uint8_t op, struct op_cursor *in)
{
	if (op == 0xb3 || op == 0xc6 || op == 0xc8 || op == 0xc9)
		return 8 * ((op_cursor_u8(in) & 15) + 1) + (op == 0xb3 ? 4 : 0);
	if (op == 0xc7)
		return 4 * __builtin_popcount(op_cursor_u8(in) & 15U);
	if ((op & 0xf8) == 0xb8)
		return 8 * ((op & 7) + 1) + 4;
	return (op & 0xf8) == 0xd0 || (op & 0xf8) == 0xc0 ? 8 * ((op & 7) + 1) : -1;
}

static bool execute(struct machine *machine, uint8_t op, struct op_cursor *in)
{
	if (op < 0x80) {
		const int bytes = 4 * (op & 0x3f) + 4;
		machine->offset += op & 0x40 ? -bytes : bytes;
	} else if (op < 0x90) {
		const uint32_t registers = ((op & 15U) << 8 | op_cursor_u8(in)) << 4;
		pop(machine, registers);
		return registers;
	} else if (op < 0xa0) {
		const unsigned from = op & 15U;
		machine->base = from == R_FP ? OP_USER_FP : OP_USER_FP2;
		machine->offset = 0;
		return !machine->popped && (from == R_FP || from == R_THUMB_FP);
	} else if (op < 0xb0) {
		pop(machine, ((2U << (op & 7)) - 1) << 4 | (op & 8 ? 1U << R_LR : 0));
	} else if (op == 0xb1) {
		pop(machine, op_cursor_u8(in) & 15U);
	} else if (op == 0xb2) {
		machine->offset += 0x204 + 4 * (int64_t)(uint32_t)op_cursor_varint(in);
	} else {
		const int bytes = coprocessor_bytes(op, in);
		machine->offset += bytes;
		return bytes >= 0;
	}
	return true;
}

static int16_t slot_of(const struct machine *machine, unsigned number, int64_t from)
{
	return (int16_t)(machine->popped >> number & 1 ? machine->slots[number] - from
						       : OP_RULE_KEPT);
}

static struct op_rule run(const struct program *program)
{
	enum {
		FINISH = 0xb0,
		LARGEST_FRAME = 32000
	};
	struct op_cursor in = op_cursor_over(program->bytes, program->size, false);
	struct machine machine = { .base = OP_USER_SP };
	for (uint8_t op; in.left && (op = op_cursor_u8(&in)) != FINISH;)
		if (!execute(&machine, op, &in) || in.failed)
			return (struct op_rule){ .kind = OP_RULE_NONE };
	if (machine.offset > LARGEST_FRAME)
		return (struct op_rule){ .kind = OP_RULE_TOO_LARGE };

	/* Only a signal's frame, and the old APCS one, hold the stack pointer itself. */
	const bool holds_sp = machine.popped >> R_SP & 1;
	const bool signal = holds_sp && (machine.popped >> R_PC & 1);
	const int64_t from = signal ? 0 : machine.offset;
	return (struct op_rule){
		.kind = signal ? OP_RULE_SIGNAL : OP_RULE_FRAME,
		.base = (uint8_t)machine.base,
		.cfa_offset =
			(int32_t)(signal ? machine.slots[R_SP] : machine.offset + 4 * holds_sp),
		.return_at = slot_of(&machine, machine.popped >> R_PC & 1 ? R_PC : R_LR,
				     from + 4 * (holds_sp && !signal)),
		.fp_at = slot_of(&machine, R_FP, from + 4 * (holds_sp && !signal)),
		.fp2_at = slot_of(&machine, R_THUMB_FP, from + 4 * (holds_sp && !signal)),
		.lr_at = slot_of(&machine, R_LR, from),
	};
}

struct op_rule op_exidx_rule(const struct op_exidx *exidx, uint64_t vaddr, uint64_t *end_vaddr)
{
	const size_t count = exidx->index.left / ENTRY_BYTES;
	const size_t before = OP_COUNT_LEADING(at, count, op_exidx_function(exidx, at) <= vaddr);
	*end_vaddr = before < count ? op_exidx_function(exidx, before) : UINT64_MAX;
	struct program program = { .size = 0 };
	if (!before ||
	    !read_program(exidx, word_of(exidx, before - 1, 1),
			  exidx->index_vaddr + (uint32_t)before * ENTRY_BYTES - 4, &program))
		return (struct op_rule){ .kind = OP_RULE_NONE };
	return run(&program);
}
