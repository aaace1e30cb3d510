/* MIPS: only what it takes to name its functions. */
#include <elf.h>

#include "libop/arch/arch.h"

const struct op_arch op_arch_mips = {
	.name = "MIPS",
	.machines = { "mips*" },
	.elf_machine = EM_MIPS,
	.has_mode_bit = true, /* MIPS16 and microMIPS */
};
