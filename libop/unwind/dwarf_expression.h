/* Translates an expression of the call-frame tables, as libdw gives it, into one of ours
 * (expression.h). */
#pragma once

#include <elfutils/libdw.h>

#include "libop/unwind/expression.h"

/* Appends operations that give its value. If it `is_location`, it says where a register was saved,
 * and the value is what is there. `pc_column` is DWARF's number for the pc, or OP_NO_REGISTER.
 * False if it has a loop, or an operation that makes no sense in these tables. */
bool op_dwarf_expression_translate(const Dwarf_Op *ops, size_t count, bool is_location,
				   int pc_column, struct op_buffer *out);
