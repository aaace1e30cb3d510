/* With -X perf, Python calls each function through a stub of generated code that has the function's
 * name in its perf map. On x86-64, that of Python 3.12 and early 3.13 keeps no frame pointer, so it
 * needs a rule of its own. Python fills whole mappings with copies of it. */
#pragma once

#include "libop/arch/frame.h"
#include "libop/model/mapping.h"

#define OP_PYTHON_HEAD_BYTES 64

struct op_python_stubs {
	uint8_t stride; /* 0 if the process has none */
	uint8_t start;  /* of the instruction that moves the stack pointer */
};

/* Whether a mapping is anonymous memory of a size that Python takes for stubs. */
bool op_python_may_hold_stubs(const struct op_mapping *mapping);

/* By the first bytes of such a mapping. */
struct op_python_stubs op_python_stubs_in(const uint8_t code[OP_PYTHON_HEAD_BYTES]);

/* The rule at an offset in such a mapping, which is a return address unless `interrupted`. */
struct op_rule op_python_stub_rule(struct op_python_stubs stubs, uint64_t offset, bool interrupted);
