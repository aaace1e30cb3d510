/* Applying the details of a rule (expression.h), and following the general registers by them. */
#include "libop/unwind/expression.h"
#include "libop/unwind/walk.h"

enum {
	RED_ZONE_BYTES = 128,
	MOST_SPILL_DISTANCE = 4096,
};

struct evaluation {
	struct op_walk *walk;
	const struct op_walk_frame *frame;
	uint64_t cfa;
	bool has_cfa;
	bool below_copy;   /* a load was from just under the stack pointer */
	uint64_t stand_in; /* if not 0, the result of such a load */
};

/* Its place among the registers that every walk follows, or OP_USER_REGISTERS. */
static unsigned followed_as(const struct op_walk *walk, unsigned column)
{
	if (column == OP_COLUMN_PC)
		return OP_USER_PC;
	for (unsigned i = OP_USER_SP; i <= OP_USER_FP2; i++)
		if (walk->layout->dwarf[i] == (int)column)
			return i;
	return OP_USER_REGISTERS;
}

bool op_walk_column(struct op_walk *walk, const struct op_walk_frame *frame, unsigned column,
		    uint64_t *value)
{
	const unsigned followed = followed_as(walk, column);
	if (followed < OP_USER_REGISTERS) {
		*value = frame->registers[followed];
		return true;
	}
	walk->wants_general |= !walk->general;
	if (!walk->general || column >= OP_GENERAL_REGISTERS ||
	    !(walk->general->known >> column & 1))
		return false;
	*value = walk->general->values[column];
	return true;
}

static bool read_column(void *argument, unsigned column, uint64_t *value)
{
	const struct evaluation *evaluation = argument;
	if (column != OP_COLUMN_CFA)
		return op_walk_column(evaluation->walk, evaluation->frame, column, value);
	*value = evaluation->cfa;
	return evaluation->has_cfa;
}

static bool read_word(void *argument, uint64_t address, uint64_t *word)
{
	struct evaluation *evaluation = argument;
	if (evaluation->frame->registers[OP_USER_SP] - address - 1 < RED_ZONE_BYTES) {
		evaluation->below_copy = true;
		*word = evaluation->stand_in;
		return *word;
	}
	*word = op_walk_load(evaluation->walk, address);
	return !evaluation->walk->outside_copy;
}

static bool evaluate(struct evaluation *evaluation, struct op_cursor expression, uint64_t *value)
{
	const struct op_expression_input input = { read_column, read_word, evaluation,
						   evaluation->walk->word_bytes };
	evaluation->below_copy = false;
	return op_expression_evaluate(expression, &input, value);
}

/* OpenSSL's SHA-2 moves its stack pointer as it goes, and keeps the one that it was called with
 * just below, where the kernel does not copy. The first copy that it made is still in the frame. So
 * this takes the lowest value there that makes the CFA lie above a return address. The function has
 * written all that is below that copy; above it is a gap, in which old calls may have left others.
 */
static bool find_spilled_cfa(struct evaluation *evaluation, struct op_cursor expression)
{
	struct op_walk *walk = evaluation->walk;
	const uint64_t sp = evaluation->frame->registers[OP_USER_SP];
	uint64_t found = 0;
	for (uint64_t at = sp; !found && at < sp + MOST_SPILL_DISTANCE; at += walk->word_bytes) {
		uint64_t cfa;
		evaluation->stand_in = op_walk_load(walk, at);
		if (walk->outside_copy)
			return false;
		if (evaluation->stand_in - at - 1 >= MOST_SPILL_DISTANCE ||
		    !evaluate(evaluation, expression, &cfa))
			continue;
		const struct op_walk_location where =
			op_walk_look_up(walk, op_walk_load(walk, cfa - walk->layout->pushed_bytes));
		if (walk->outside_copy || walk->unwinding->pending)
			return false;
		if (op_walk_follows_call(&where))
			found = cfa;
	}
	if (found && !walk->sure_length)
		walk->sure_length = walk->unwinding->length;
	evaluation->cfa = found;
	return found;
}

bool op_walk_compute_cfa(struct op_walk *walk, const struct op_walk_frame *frame,
			 struct op_cursor details, uint64_t *cfa)
{
	const struct op_cursor expression = op_details_find(details, OP_COLUMN_CFA);
	struct evaluation evaluation = { .walk = walk, .frame = frame };
	if (!evaluate(&evaluation, expression, &evaluation.cfa) &&
	    !(evaluation.below_copy && frame->interrupted && walk->layout->pushed_bytes &&
	      find_spilled_cfa(&evaluation, expression)))
		return false;
	*cfa = evaluation.cfa;
	return true;
}

/* In an epilogue the tables still give the slot of a register that has been popped. */
static bool restore(struct evaluation *evaluation, unsigned column, struct op_cursor expression,
		    uint64_t *value)
{
	return evaluate(evaluation, expression, value) ||
	       (evaluation->below_copy && column != OP_COLUMN_PC &&
		op_walk_column(evaluation->walk, evaluation->frame, column, value));
}

bool op_walk_compute_caller(struct op_walk *walk, const struct op_walk_frame *frame,
			    struct op_cursor details, struct op_walk_frame *caller)
{
	struct evaluation evaluation = {
		.walk = walk, .frame = frame, .cfa = caller->registers[OP_USER_SP], .has_cfa = true
	};
	struct op_cursor expression;
	for (uint8_t column; op_details_next(&details, &column, &expression);) {
		const unsigned followed = followed_as(walk, column);
		if (followed < OP_USER_REGISTERS &&
		    !restore(&evaluation, column, expression, &caller->registers[followed]))
			return false;
	}
	return true;
}

void op_walk_restore_general(struct op_walk *walk, const struct op_walk_frame *frame,
			     struct op_cursor details, const struct op_walk_frame *caller)
{
	struct evaluation evaluation = {
		.walk = walk, .frame = frame, .cfa = caller->registers[OP_USER_SP], .has_cfa = true
	};
	struct op_general_registers restored = *walk->general;
	restored.known &= details.failed || caller->interrupted ? 0 : walk->layout->general.kept;
	struct op_cursor expression;
	for (uint8_t column; op_details_next(&details, &column, &expression);) {
		if (column >= OP_GENERAL_REGISTERS)
			continue;
		walk->outside_copy = false;
		restored.known &= ~(UINT32_C(1) << column);
		if (restore(&evaluation, column, expression, &restored.values[column]))
			restored.known |= UINT32_C(1) << column;
	}
	walk->restored = restored;
}
