#include "libop/unwind/expression.h"

enum {
	MOST_DEPTH = 16
};

void op_details_put(struct op_buffer *entries, uint8_t column, const struct op_buffer *expression)
{
	op_buffer_u8(entries, column);
	op_buffer_varint(entries, expression->size);
	op_buffer_append(entries, expression->bytes, expression->size);
	entries->failed |= expression->failed;
}

bool op_details_next(struct op_cursor *entries, uint8_t *column, struct op_cursor *expression)
{
	*column = op_cursor_u8(entries);
	*expression = op_cursor_split(entries, op_cursor_varint(entries));
	return !entries->failed;
}

struct op_cursor op_details_find(struct op_cursor entries, uint8_t column)
{
	struct op_cursor expression;
	for (uint8_t found; op_details_next(&entries, &found, &expression);)
		if (found == column)
			return expression;
	return (struct op_cursor){ .failed = true };
}

struct machine {
	const struct op_expression_input *input;
	uint64_t stack[MOST_DEPTH];
	unsigned depth;
	uint64_t to_skip;
};

static bool push(struct machine *machine, uint64_t value)
{
	if (machine->depth == MOST_DEPTH)
		return false;
	machine->stack[machine->depth++] =
		machine->input->word_bytes == 8 ? value : (uint32_t)value;
	return true;
}

static int64_t with_sign(const struct machine *machine, uint64_t value)
{
	return machine->input->word_bytes == 8 ? (int64_t)value : (int32_t)value;
}

static bool run_nullary(struct machine *machine, enum op_operation operation, uint64_t operand)
{
	const struct op_expression_input *input = machine->input;
	uint64_t value;
	switch (operation) {
	case OP_DO_CONSTANT:
		return push(machine, operand);
	case OP_DO_COLUMN:
		return operand <= OP_COLUMN_CFA &&
		       input->column(input->argument, (unsigned)operand, &value) &&
		       push(machine, value);
	case OP_DO_PICK:
		return operand < machine->depth &&
		       push(machine, machine->stack[machine->depth - 1 - operand]);
	case OP_DO_SKIP:
		machine->to_skip = operand;
		return true;
	default:
		return true;
	}
}

static bool run_unary(struct machine *machine, enum op_operation operation, uint64_t operand,
		      uint64_t top)
{
	const struct op_expression_input *input = machine->input;
	uint64_t word;
	switch (operation) {
	case OP_DO_ADD_CONSTANT:
		return push(machine, top + operand);
	case OP_DO_LOAD:
		return operand <= input->word_bytes && input->load(input->argument, top, &word) &&
		       push(machine, operand ? word & UINT64_MAX >> (64 - 8 * operand) : word);
	case OP_DO_SKIP_IF:
		machine->to_skip = top ? operand : 0;
		return true;
	case OP_DO_NEGATE:
		return push(machine, -top);
	case OP_DO_COMPLEMENT:
		return push(machine, ~top);
	case OP_DO_ABSOLUTE:
		return push(machine, with_sign(machine, top) < 0 ? -top : top);
	default:
		return true;
	}
}

static bool run_binary(struct machine *machine, enum op_operation operation, uint64_t a, uint64_t b)
{
	const int64_t signed_a = with_sign(machine, a), signed_b = with_sign(machine, b);
	switch (operation) {
	case OP_DO_SWAP:
		return push(machine, b) && push(machine, a);
	case OP_DO_ROTATE: {
		if (!machine->depth)
			return false;
		const uint64_t third = machine->stack[--machine->depth];
		return push(machine, b) && push(machine, third) && push(machine, a);
	}
	case OP_DO_ADD:
		return push(machine, a + b);
	case OP_DO_SUBTRACT:
		return push(machine, a - b);
	case OP_DO_MULTIPLY:
		return push(machine, a * b);
	case OP_DO_DIVIDE:
		return b && push(machine, signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b));
	case OP_DO_MODULO:
		return b && push(machine, a % b);
	case OP_DO_AND:
		return push(machine, a & b);
	case OP_DO_OR:
		return push(machine, a | b);
	case OP_DO_XOR:
		return push(machine, a ^ b);
	case OP_DO_SHIFT_LEFT:
		return push(machine, b < 64 ? a << b : 0);
	case OP_DO_SHIFT_RIGHT:
		return push(machine, b < 64 ? a >> b : 0);
	case OP_DO_SHIFT_RIGHT_SIGNED:
		return push(machine, (uint64_t)(signed_a >> (b < 64 ? b : 63)));
	case OP_DO_EQUAL:
		return push(machine, a == b);
	case OP_DO_UNEQUAL:
		return push(machine, a != b);
	case OP_DO_LESS:
		return push(machine, signed_a < signed_b);
	case OP_DO_LESS_OR_EQUAL:
		return push(machine, signed_a <= signed_b);
	case OP_DO_GREATER:
		return push(machine, signed_a > signed_b);
	case OP_DO_GREATER_OR_EQUAL:
		return push(machine, signed_a >= signed_b);
	default:
		return false;
	}
}

static bool run(struct machine *machine, enum op_operation operation, uint64_t operand)
{
	const unsigned pops = operation >= OP_DO_SWAP ? 2 : operation >= OP_DO_ADD_CONSTANT;
	if (machine->depth < pops)
		return false;
	machine->depth -= pops;
	const uint64_t *popped = machine->stack + machine->depth;
	if (pops == 2)
		return run_binary(machine, operation, popped[0], popped[1]);
	return pops ? run_unary(machine, operation, operand, popped[0])
		    : run_nullary(machine, operation, operand);
}

bool op_expression_evaluate(struct op_cursor expression, const struct op_expression_input *input,
			    uint64_t *result)
{
	struct machine machine = { .input = input };
	while (expression.left) {
		const enum op_operation operation = (enum op_operation)op_cursor_u8(&expression);
		const uint64_t operand = (uint64_t)op_cursor_signed_varint(&expression);
		if (expression.failed)
			return false;
		if (machine.to_skip)
			machine.to_skip--;
		else if (!run(&machine, operation, operand))
			return false;
	}
	if (!machine.depth || machine.to_skip)
		return false;
	*result = machine.stack[machine.depth - 1];
	return true;
}
