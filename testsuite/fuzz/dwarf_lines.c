/* A line program of any binary on the host. Every sequence that is kept starts in code, and each of
 * its ends can be looked up. */
#include "pp/symbols/dwarf/line_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct op_range text = { .low = 0x1000, .end = UINT64_C(1) << 40 };
	const struct op_ranges code = { .items = &text, .count = 1 };
	OP_LOCAL(op_line_table) table = { 0 };
	OP_SCOPED(op_error) err =
		op_line_table_read(op_cursor_over(bytes, size, false), &code, &table);
	if (err)
		return 0;
	OP_VEC_EACH(extent, &table.extents) {
		uint64_t end = UINT64_MAX;
		if (extent->low < text.low || !op_line_table_find(&table, extent->end - 1, &end) ||
		    !op_line_table_find(&table, extent->low, &end) || end <= extent->low)
			abort();
	}
	return 0;
}
