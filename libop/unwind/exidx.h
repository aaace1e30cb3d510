/* Turns entries of .ARM.exidx, the unwind table of 32-bit Arm's exception handling ABI, into rules.
 * libdw does not read it. Any bytes are safe to pass. */
#pragma once

#include "libop/arch/frame.h"

struct op_exidx {
	struct op_cursor index; /* .ARM.exidx */
	uint32_t index_vaddr;

	/* The bytes from an address on, for entries that are in .ARM.extab. */
	struct op_cursor (*bytes_at)(void *argument, uint64_t vaddr);
	void *argument;
};

/* Where the function of an entry starts. Each entry of the index is 8 bytes. */
uint32_t op_exidx_function(const struct op_exidx *exidx, size_t position);

/* The rule at an address, which holds until *end_vaddr. */
struct op_rule op_exidx_rule(const struct op_exidx *exidx, uint64_t vaddr, uint64_t *end_vaddr);
