/* Turns mangled C++ and Rust symbol names into the names that programmers write.
 *
 * libbfd reads a name if it can, so that names are spelled as by nm, GDB and perf. LLVM reads those
 * that it cannot: names of over 1,024 characters, and newer manglings such as C++20's concepts. */
#pragma once

#include "libop/base/error.h"

enum op_demangling {
	OP_DEMANGLE_NORMAL, /* with parameter types */
	OP_DEMANGLE_NONE,
	OP_DEMANGLE_SMART, /* also without the standard library's default template arguments */
};

/* The argument of --demangle. */
OP_MUST_CHECK struct op_error *op_demangling_parse(const char *text, enum op_demangling *out);

/* The caller frees the result, which is a copy if the name is not mangled, and NULL without
 * memory. A suffix such as "@plt" is kept. */
char *op_demangle(const char *name, enum op_demangling style);
