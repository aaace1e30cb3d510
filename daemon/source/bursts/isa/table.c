#include "daemon/source/bursts/isa/table.h"

const struct op_isa *op_isa_of(uint64_t elf_machine)
{
	static const struct op_isa *const known[] = { &op_isa_x86_64, &op_isa_aarch64,
						      &op_isa_arm };
	for (size_t i = 0; i < OP_COUNT_OF(known); i++)
		if (known[i]->arch->elf_machine == elf_machine)
			return known[i];
	return NULL;
}
