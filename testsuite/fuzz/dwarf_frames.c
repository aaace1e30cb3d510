/* The bounds of functions in any .eh_frame section, for both word sizes and byte orders. */
#include "pp/symbols/elf/unwind_bounds.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	for (unsigned variant = 0; variant < 4; variant++) {
		OP_LOCAL(op_ranges) functions = { 0 };
		if (op_eh_frame_bounds(op_cursor_over(bytes, size, variant & 1), 0x2000,
				       variant & 2 ? 8 : 4, &functions))
			abort();
		OP_VEC_EACH(function, &functions)
			if (function->end <= function->low)
				abort();
	}
	return 0;
}
