/* The bounds of functions in any .eh_frame section, for both word sizes and byte orders. */
#include "pp/symbols/elf/unwind_bounds.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	for (unsigned variant = 0; variant < 4; variant++) {
		OP_LOCAL(op_ranges) functions = { 0 };
		const struct op_image image = { .big_endian = variant & 1,
						.word_bytes = variant & 2 ? 8 : 4 };
		if (op_eh_frame_bounds(bytes, size, 0x2000, &image, &functions))
			abort();
		OP_VEC_EACH(function, &functions)
			if (function->end <= function->low)
				abort();
	}
	return 0;
}
