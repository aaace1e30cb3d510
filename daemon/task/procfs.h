/* Processes that are already running, as /proc tells of them. */
#pragma once

#include "libop/engine/order.h"

/* One line of a maps file, which it changes and borrows. False unless the memory is executable. */
bool op_procfs_parse_mapping(char *line, struct op_mapping_record *out);

/* Does the work of op_engine_host.read_process. */
OP_MUST_CHECK struct op_error *op_procfs_read_process(uint32_t pid, op_record_fn *emit,
						      void *argument);

/* Calls `visit` with each entry of a directory that is a number: /proc, or a task directory. An
 * absent directory has none. */
OP_MUST_CHECK struct op_error *
op_procfs_each_id(const char *directory, struct op_error *(*visit)(void *argument, uint32_t id),
		  void *argument);
