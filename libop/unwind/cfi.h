/* Turns DWARF call-frame information, from .eh_frame and .debug_frame, into rules. libdw reads and
 * runs the tables; this keeps what they say of the few registers that we follow. */
#pragma once

#include <libelf.h>

#include "libop/arch/frame.h"
#include "libop/base/scope.h"

struct op_cfi;

/* Borrows the file. NULL without memory. */
struct op_cfi *op_cfi_open(Elf *elf, const struct op_frame_layout *layout);
void op_cfi_free(struct op_cfi *cfi);
OP_DEFINE_SCOPED(op_cfi)

/* The rule at an address, which holds until *end_vaddr. False if the tables do not cover it. */
bool op_cfi_rule(struct op_cfi *cfi, uint64_t vaddr, struct op_rule *rule, uint64_t *end_vaddr);
