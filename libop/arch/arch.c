#include "libop/arch/arch.h"

#include <fnmatch.h>
#include <sys/utsname.h>

#include "libop/base/scope.h"

const struct op_arch op_arch_unknown = { .name = "unknown" };

/* The first whose pattern matches a uname counts. */
static const struct op_arch *const known[] = {
	&op_arch_x86_64, &op_arch_i386, &op_arch_aarch64, &op_arch_arm,
	&op_arch_sh,     &op_arch_mips, &op_arch_riscv,
};

const struct op_arch *op_arch_of_this_program(void)
{
#if defined __x86_64__
	return &op_arch_x86_64;
#elif defined __i386__
	return &op_arch_i386;
#elif defined __aarch64__
	return &op_arch_aarch64;
#elif defined __arm__
	return &op_arch_arm;
#elif defined __sh__
	return &op_arch_sh;
#elif defined __mips__
	return &op_arch_mips;
#elif defined __riscv
	return &op_arch_riscv;
#else
	return &op_arch_unknown;
#endif
}

const struct op_arch *op_arch_of_elf(unsigned elf_machine)
{
	for (size_t i = 0; i < OP_COUNT_OF(known); i++)
		if (known[i]->elf_machine == elf_machine)
			return known[i];
	return &op_arch_unknown;
}

const struct op_arch *op_arch_of_uname(const char *machine)
{
	for (size_t i = 0; machine && i < OP_COUNT_OF(known); i++)
		for (size_t j = 0; j < OP_COUNT_OF(known[i]->machines); j++)
			if (known[i]->machines[j] && !fnmatch(known[i]->machines[j], machine, 0))
				return known[i];
	return &op_arch_unknown;
}

const struct op_arch *op_arch_of_this_kernel(void)
{
	struct utsname system;
	return op_arch_of_uname(uname(&system) ? NULL : system.machine);
}

bool op_arch_runs_thumb(const struct op_arch *kernel)
{
	return kernel->threads[0].arch && kernel->threads[0].arch->has_thumb;
}

bool op_arch_is_mapping_symbol(const struct op_arch *arch, const char *name)
{
	if (!arch->mapping_symbols || name[0] != '$' || !name[1] || !strchr("atdx", name[1]))
		return false;
	return arch->mapping_symbols == OP_MAPPING_SYMBOLS_ANY_SUFFIX || !name[2] || name[2] == '.';
}
