/* RISC-V: only what it takes to name its functions. */
#include <elf.h>

#include "libop/arch/arch.h"

const struct op_arch op_arch_riscv = {
	.name = "RISC-V",
	.machines = { "riscv*" },
	.elf_machine = EM_RISCV,
	.mapping_symbols = OP_MAPPING_SYMBOLS_ANY_SUFFIX,
	.bolt_rewrites = true,
};
