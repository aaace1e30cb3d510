/* Turns DWARF call-frame information, from .eh_frame and .debug_frame, into rules. libdw reads and
 * runs the tables; this keeps what they say of the general registers. */
#pragma once

#include <elfutils/libdw.h>

#include "libop/arch/frame.h"
#include "libop/base/buffer.h"
#include "libop/base/scope.h"

struct op_cfi {
	Elf *elf;
	const struct op_frame_layout *layout;
	Dwarf_CFI *eh_frame;
	bool tried_debug_frame;
	Dwarf *dwarf;
	Elf *debug_file;
	char *path, *debug_path;  /* owned; the caller may set them: see debug_file.h */
	struct op_buffer details; /* the entries for the latest rule: see expression.h */
};

/* Borrows the file. All zeroes may be released too. */
struct op_cfi op_cfi_open(Elf *elf, const struct op_frame_layout *layout);
void op_cfi_release(struct op_cfi *cfi);

/* The rule at an address, which holds until *end_vaddr. False if the tables do not cover it. */
bool op_cfi_rule(struct op_cfi *cfi, uint64_t vaddr, struct op_rule *rule, uint64_t *end_vaddr);
