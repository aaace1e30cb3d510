/* Lists the BPF programs that are loaded. The kernel sends a record when one is loaded, so this is
 * for those that were there before. It takes root, and Linux 5.0.
 *
 * /proc/kallsyms has their names too, but no sizes, and is slow to read. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/perf/record.h"

/* Gives an OP_RECORD_KERNEL_SYMBOL for each function of each program with an id above *last_id, and
 * raises that. The names are those of kallsyms: bpf_prog_TAG_NAME. */
OP_MUST_CHECK struct op_error *op_bpf_programs_list(uint32_t *last_id, op_record_fn *emit,
						    void *argument);

/* The name of a type or function in BTF, the format of a program's debug information; or "". */
const char *op_btf_name(struct op_cursor btf, uint32_t type_id);
