/* `opcontrol --doctor`: tries the machine, and says what works and how to mend what does not. */
#pragma once

#include <stdio.h>

#include "libop/perf/kernel.h"

/* Writes a screenful to `out`, in about a second. Needs no root and changes nothing. The error,
 * after the screenful, is for a machine on which this user can profile nothing at all. */
OP_MUST_CHECK struct op_error *op_doctor_examine(const struct op_perf_kernel *kernel, FILE *out);
