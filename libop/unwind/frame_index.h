/* The sorted index in .eh_frame_hdr, which says where each function of .eh_frame starts. libdw
 * searches it too, but of an address that no table covers it does not say where the next begins. */
#pragma once

#include "libop/base/cursor.h"

/* `header` is the section, which lies at header_vaddr. Gives the first start after vaddr, or
 * UINT64_MAX if there is none; and 0 if the section has no index in the usual encoding. */
uint64_t op_frame_index_next(struct op_cursor header, uint64_t header_vaddr, uint64_t vaddr);
