/* The table of any file that looks like a Go program. Each function has a name and a size, and the
 * frames at an address hold for at least that address. */
#include "libop/elf/go_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	OP_SCOPED(op_go_table) table = NULL;
	OP_SCOPED(op_error) err = op_go_table_open(bytes, size, &table);
	for (size_t i = 0; table && i < OP_MIN(op_go_table_count(table), 64); i++) {
		struct op_go_function function;
		if (!op_go_table_function(table, i, &function))
			continue;
		if (!function.size || !strlen(function.name))
			abort();
		struct op_go_frame frames[8];
		const uint64_t vaddr = function.vaddr + function.size / 2;
		uint64_t end = UINT64_MAX;
		for (size_t n = op_go_table_frames(table, vaddr, frames, OP_COUNT_OF(frames), &end);
		     n--;)
			if (end <= vaddr || !strlen(frames[n].name) ||
			    (frames[n].file && !strlen(frames[n].file)))
				abort();
	}
	return 0;
}
