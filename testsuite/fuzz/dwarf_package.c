/* The index and the range lists of a DWARF package. The input serves as each of its sections, and
 * a unit's share of one never leaves it. */
#include "pp/symbols/dwarf/package.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct op_cursor input = op_cursor_over(bytes, size, false);
	const uint8_t choices = op_cursor_u8(&input);
	const uint8_t id = op_cursor_u8(&input);
	struct op_packaged_unit unit = { .version = choices & 1 ? 5 : 4,
					 .address_bytes = choices & 2 ? 8 : 4 };
	for (size_t i = 0; i < OP_SPLIT_SECTION_COUNT; i++)
		unit.share.sections[i] = op_cursor_over(input.at, input.left, choices & 4);
	const struct op_cursor *info = &unit.share.sections[OP_SPLIT_INFO];
	if (op_package_select(&unit.share, id) &&
	    (info->at < bytes || info->left > (size_t)(bytes + size - info->at)))
		abort();
	OP_LOCAL(op_ranges) ranges = { 0 };
	op_error_free(op_packaged_unit_ranges(&unit, id, choices & 8, &ranges));
	return 0;
}
