/* The instruction sets that can be emulated. emulator/isa.h says what each provides. */
#pragma once

#include "daemon/source/bursts/emulator/isa.h"

extern const struct op_isa op_isa_x86_64, op_isa_aarch64, op_isa_arm;

/* NULL for a machine that cannot be emulated. */
const struct op_isa *op_isa_of(uint64_t elf_machine);

/* This program's own. It is built only where there is one. */
static inline const struct op_isa *op_isa_of_this_program(void)
{
	return op_isa_of(op_arch_of_this_program()->elf_machine);
}
