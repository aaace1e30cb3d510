#include "libop/unwind/frame_index.h"

#include <dwarf.h>

#include "libop/base/vec.h"

/* An entry is a start and the place of its table, each counted from the section. */
#define ENTRY_BYTES 8

static uint64_t start_of(struct op_cursor entries, uint64_t header_vaddr, size_t at)
{
	op_cursor_take(&entries, at * ENTRY_BYTES);
	return header_vaddr + (uint64_t)(int64_t)(int32_t)op_cursor_u32(&entries);
}

uint64_t op_frame_index_next(struct op_cursor header, uint64_t header_vaddr, uint64_t vaddr)
{
	static const uint8_t usual[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					 DW_EH_PE_datarel | DW_EH_PE_sdata4 };
	const struct op_cursor encodings = op_cursor_split(&header, sizeof usual);
	op_cursor_u32(&header); /* where .eh_frame is */
	const uint32_t count = op_cursor_u32(&header);
	if (header.failed || memcmp(encodings.at, usual, sizeof usual) != 0 || !count ||
	    count > header.left / ENTRY_BYTES)
		return 0;
	const size_t next =
		OP_COUNT_LEADING(at, count, start_of(header, header_vaddr, at) <= vaddr);
	return next < count ? start_of(header, header_vaddr, next) : UINT64_MAX;
}
