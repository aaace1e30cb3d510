/* Expressions, for what the fields of a rule cannot say: a CFA that is computed, and where the
 * registers are that the walk does not usually follow.
 *
 * They are DWARF's, reduced to a stack machine that is easy to check. An operation is a byte and a
 * signed varint, and branches go only forward. The *details* of a rule are a list of them, each of
 * which gives one value of the caller's:
 *
 *	details = varint size, then entries        entry = u8 column, varint size, then operations
 *
 * A register with no entry is unchanged, and one whose entry has no operations is lost. Any bytes
 * are safe to read and to evaluate. */
#pragma once

#include "libop/arch/frame.h"
#include "libop/base/buffer.h"

/* A column is DWARF's number for a general register, or one of these. */
enum {
	OP_COLUMN_PC = OP_GENERAL_REGISTERS,
	OP_COLUMN_CFA,
	OP_COLUMN_CALLEE, /* at a call in Go: see go.h */
};

enum op_operation {
	OP_DO_CONSTANT,
	OP_DO_COLUMN, /* pushes the present frame's value of that column */
	OP_DO_PICK,
	OP_DO_SKIP, /* so many operations */
	OP_DO_NOTHING,

	/* These pop one value. */
	OP_DO_ADD_CONSTANT,
	OP_DO_LOAD, /* so many bytes, or with 0 a word */
	OP_DO_SKIP_IF,
	OP_DO_DROP,
	OP_DO_NEGATE,
	OP_DO_COMPLEMENT,
	OP_DO_ABSOLUTE,

	/* These pop two, or three. Division and comparison are signed. */
	OP_DO_SWAP,
	OP_DO_ROTATE,
	OP_DO_ADD,
	OP_DO_SUBTRACT,
	OP_DO_MULTIPLY,
	OP_DO_DIVIDE,
	OP_DO_MODULO,
	OP_DO_AND,
	OP_DO_OR,
	OP_DO_XOR,
	OP_DO_SHIFT_LEFT,
	OP_DO_SHIFT_RIGHT,
	OP_DO_SHIFT_RIGHT_SIGNED,
	OP_DO_EQUAL,
	OP_DO_UNEQUAL,
	OP_DO_LESS,
	OP_DO_LESS_OR_EQUAL,
	OP_DO_GREATER,
	OP_DO_GREATER_OR_EQUAL,
};

static inline void op_expression_put(struct op_buffer *out, enum op_operation operation,
				     int64_t operand)
{
	op_buffer_u8(out, (uint8_t)operation);
	op_buffer_signed_varint(out, operand);
}

/* Appends an entry to a list that has no size in front yet. */
void op_details_put(struct op_buffer *entries, uint8_t column, const struct op_buffer *expression);

/* Takes the next entry. False at the end. */
bool op_details_next(struct op_cursor *entries, uint8_t *column, struct op_cursor *expression);

/* The expression for a column; a failed cursor if there is none. */
struct op_cursor op_details_find(struct op_cursor entries, uint8_t column);

/* What an expression can read. Each gives false if the value is not known. Memory is
 * little-endian. */
struct op_expression_input {
	bool (*column)(void *argument, unsigned column, uint64_t *value);
	bool (*load)(void *argument, uint64_t address, uint64_t *word);
	void *argument;
	unsigned word_bytes; /* 4 or 8: all arithmetic wraps at this */
};

/* False if the expression is malformed or empty, or needs a value that is not known. */
bool op_expression_evaluate(struct op_cursor expression, const struct op_expression_input *input,
			    uint64_t *result);
