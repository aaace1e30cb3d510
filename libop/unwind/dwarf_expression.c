#include "libop/unwind/dwarf_expression.h"

#include <dwarf.h>

#include "libop/base/scope.h"

enum {
	MOST_OPERATIONS = 64,
	BRANCH_BYTES = 3,
	OWN_OPERAND = -1,
};

/* Those that have one counterpart. */
static const struct {
	uint8_t atom;
	uint8_t operation;
	int8_t operand;
} counterparts[] = {
	{ DW_OP_const1u, OP_DO_CONSTANT, OWN_OPERAND },
	{ DW_OP_const1s, OP_DO_CONSTANT, OWN_OPERAND },
	{ DW_OP_const2u, OP_DO_CONSTANT, OWN_OPERAND },
	{ DW_OP_const2s, OP_DO_CONSTANT, OWN_OPERAND },
	{ DW_OP_const4u, OP_DO_CONSTANT, OWN_OPERAND },
	{ DW_OP_const4s, OP_DO_CONSTANT, OWN_OPERAND },
	{ DW_OP_const8u, OP_DO_CONSTANT, OWN_OPERAND },
	{ DW_OP_const8s, OP_DO_CONSTANT, OWN_OPERAND },
	{ DW_OP_constu, OP_DO_CONSTANT, OWN_OPERAND },
	{ DW_OP_consts, OP_DO_CONSTANT, OWN_OPERAND },
	{ DW_OP_call_frame_cfa, OP_DO_COLUMN, OP_COLUMN_CFA },
	{ DW_OP_dup, OP_DO_PICK, 0 },
	{ DW_OP_over, OP_DO_PICK, 1 },
	{ DW_OP_pick, OP_DO_PICK, OWN_OPERAND },
	{ DW_OP_nop, OP_DO_NOTHING, 0 },
	{ DW_OP_plus_uconst, OP_DO_ADD_CONSTANT, OWN_OPERAND },
	{ DW_OP_deref, OP_DO_LOAD, 0 },
	{ DW_OP_deref_size, OP_DO_LOAD, OWN_OPERAND },
	{ DW_OP_drop, OP_DO_DROP, 0 },
	{ DW_OP_neg, OP_DO_NEGATE, 0 },
	{ DW_OP_not, OP_DO_COMPLEMENT, 0 },
	{ DW_OP_abs, OP_DO_ABSOLUTE, 0 },
	{ DW_OP_swap, OP_DO_SWAP, 0 },
	{ DW_OP_rot, OP_DO_ROTATE, 0 },
	{ DW_OP_plus, OP_DO_ADD, 0 },
	{ DW_OP_minus, OP_DO_SUBTRACT, 0 },
	{ DW_OP_mul, OP_DO_MULTIPLY, 0 },
	{ DW_OP_div, OP_DO_DIVIDE, 0 },
	{ DW_OP_mod, OP_DO_MODULO, 0 },
	{ DW_OP_and, OP_DO_AND, 0 },
	{ DW_OP_or, OP_DO_OR, 0 },
	{ DW_OP_xor, OP_DO_XOR, 0 },
	{ DW_OP_shl, OP_DO_SHIFT_LEFT, 0 },
	{ DW_OP_shr, OP_DO_SHIFT_RIGHT, 0 },
	{ DW_OP_shra, OP_DO_SHIFT_RIGHT_SIGNED, 0 },
	{ DW_OP_eq, OP_DO_EQUAL, 0 },
	{ DW_OP_ne, OP_DO_UNEQUAL, 0 },
	{ DW_OP_lt, OP_DO_LESS, 0 },
	{ DW_OP_le, OP_DO_LESS_OR_EQUAL, 0 },
	{ DW_OP_gt, OP_DO_GREATER, 0 },
	{ DW_OP_ge, OP_DO_GREATER_OR_EQUAL, 0 },
};

static bool adds_to_register(const Dwarf_Op *op)
{
	return op->atom == DW_OP_bregx || (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31);
}

static bool put_register(uint64_t number, int pc_column, struct op_buffer *out)
{
	const bool is_pc = pc_column != OP_NO_REGISTER && number == (uint64_t)pc_column;
	op_expression_put(out, OP_DO_COLUMN, is_pc ? OP_COLUMN_PC : (int64_t)number);
	return number < OP_GENERAL_REGISTERS;
}

/* DWARF measures a branch in its bytes, and we in our operations. */
static bool put_branch(const Dwarf_Op *op, const Dwarf_Op *end, struct op_buffer *out)
{
	const int16_t distance = (int16_t)op->number;
	const uint64_t target = op->offset + BRANCH_BYTES + (uint64_t)distance;
	int64_t skipped = 0;
	const Dwarf_Op *next = op + 1;
	for (; next < end && next->offset < target; next++)
		skipped += 1 + adds_to_register(next);
	op_expression_put(out, op->atom == DW_OP_bra ? OP_DO_SKIP_IF : OP_DO_SKIP, skipped);
	return distance >= 0 && (next == end || next->offset == target);
}

static bool put_operation(const Dwarf_Op *op, const Dwarf_Op *end, int pc_column,
			  struct op_buffer *out)
{
	if (adds_to_register(op)) {
		const bool is_long = op->atom == DW_OP_bregx;
		const bool known = put_register(
			is_long ? op->number : (uint64_t)(op->atom - DW_OP_breg0), pc_column, out);
		op_expression_put(out, OP_DO_ADD_CONSTANT,
				  (int64_t)(is_long ? op->number2 : op->number));
		return known;
	}
	if (op->atom == DW_OP_bra || op->atom == DW_OP_skip)
		return put_branch(op, end, out);
	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
		op_expression_put(out, OP_DO_CONSTANT, op->atom - DW_OP_lit0);
		return true;
	}
	for (size_t i = 0; i < OP_COUNT_OF(counterparts); i++) {
		if (counterparts[i].atom != op->atom)
			continue;
		const int8_t operand = counterparts[i].operand;
		op_expression_put(out, (enum op_operation)counterparts[i].operation,
				  operand == OWN_OPERAND ? (int64_t)op->number : operand);
		return true;
	}
	return false;
}

bool op_dwarf_expression_translate(const Dwarf_Op *ops, size_t count, bool is_location,
				   int pc_column, struct op_buffer *out)
{
	if (!count || count > MOST_OPERATIONS)
		return false;
	if (count == 1 && ops->atom == DW_OP_regx)
		return put_register(ops->number, pc_column, out);
	const bool is_value = ops[count - 1].atom == DW_OP_stack_value;
	const Dwarf_Op *end = ops + count - is_value;
	for (const Dwarf_Op *op = ops; op < end; op++)
		if (!put_operation(op, end, pc_column, out))
			return false;
	if (is_location && !is_value)
		op_expression_put(out, OP_DO_LOAD, 0);
	return true;
}
