#include "daemon/source/bursts/target/registers.h"

#include "daemon/source/bursts/isa/table.h"

enum {
	ABI_64 = 2
};

#define NEVER_SAMPLED (OP_UNKNOWN_VECTORS | OP_UNKNOWN_THREAD_POINTER | OP_UNKNOWN_GS_BASE)

/* NULL if the thread cannot be emulated. */
static const struct op_isa *isa_of(const struct op_sampled_registers *sample)
{
	const struct op_arch *arch = op_arch_of_this_program()->threads[sample->abi == ABI_64].arch;
	return arch ? op_isa_of(arch->elf_machine) : NULL;
}

bool op_sampled_registers_read(struct op_cursor *sample, struct op_sampled_registers *out)
{
	*out = (struct op_sampled_registers){ .abi = op_cursor_u64(sample) };
	const int count = __builtin_popcountll(op_arch_of_this_program()->all_perf_registers);
	for (int i = 0; out->abi && i < count; i++)
		out->values[i] = op_cursor_u64(sample);
	const struct op_isa *isa = isa_of(out);
	if (isa)
		out->values[isa->sampled.flags] &= ~isa->sampled.unsteady_flags;
	return out->abi && !sample->failed;
}

bool op_registers_from_sample(const struct op_sampled_registers *sample, struct op_registers *out)
{
	const struct op_isa *isa = isa_of(sample);
	if (!isa)
		return false;
	const uint64_t mask = sample->abi == ABI_64 ? UINT64_MAX : UINT32_MAX;
	const uint8_t flags = isa->sampled.flags;
	*out = (struct op_registers){ .machine = isa->arch->elf_machine,
				      .unknown = NEVER_SAMPLED | (flags ? 0 : OP_UNKNOWN_FLAGS),
				      .pc = sample->values[isa->sampled.pc] & mask,
				      .flags = flags ? sample->values[flags] : 0 };
	for (size_t i = 0; i < isa->sampled.general_count; i++)
		out->general[i] =
			sample->values[isa->sampled.general ? isa->sampled.general[i] : i] & mask;
	return true;
}

uint64_t op_registers_stack_pointer(const struct op_registers *registers)
{
	return registers->general[op_isa_of(registers->machine)->stack_pointer];
}
