/* DWARF call-frame information, from .eh_frame and .debug_frame, through libdw. */
#pragma once

#include <libelf.h>

#include "libop/unwind/rule.h"

struct op_cfi;

/* Borrows the file. NULL if it has no such tables, or is for a machine that we do not unwind. */
struct op_cfi *op_cfi_open(Elf *elf);
void op_cfi_free(struct op_cfi *cfi);
OP_DEFINE_SCOPED(op_cfi)

/* The rule at an address, which holds until *end_vaddr. False if the tables do not cover it. */
bool op_cfi_rule(struct op_cfi *cfi, uint64_t vaddr, struct op_rule *rule, uint64_t *end_vaddr);
