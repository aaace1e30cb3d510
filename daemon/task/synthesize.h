/* Describes a process that is already running, by the records that the kernel would have sent: a
 * fork and a name for each thread, an exec, and a mapping for each range of code. perf calls this
 * synthesizing. */
#pragma once

#include "libop/engine/order.h"

/* Does the work of op_engine_host.read_process. */
OP_MUST_CHECK struct op_error *op_synthesize_process(uint32_t pid, op_record_fn *emit,
						     void *argument);
