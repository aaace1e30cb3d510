/* OProfile's opimport converted one sample file to the host's ABI, and scripts run it on each file
 * of a tree. Our files are the same on every machine, so for them it is a copy. */
#pragma once

#include "libop/base/error.h"

OP_MUST_CHECK struct op_error *op_import_by_file(const char *abi, const char *from, const char *to);
