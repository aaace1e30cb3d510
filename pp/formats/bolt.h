/* What BOLT's two formats share: checking that BOLT can rewrite the binary, and the llvm-bolt
 * command to suggest. Each format calls this before it writes anything. */
#pragma once

#include "pp/formats/format.h"

/* Refuses a binary that BOLT cannot rewrite, and fills in the summary but for its kind. `flags` are
 * those that make BOLT read this format, each after a space. */
OP_MUST_CHECK struct op_error *op_bolt_prepare(struct op_conversion *conversion, const char *flags);
