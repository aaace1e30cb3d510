#include "libop/unwind/registers.h"

#include "libop/base/scope.h"

enum {
	ABI_32 = 1,
	ABI_64 = 2
};

static unsigned perf_number_of(const struct op_arch *arch, unsigned dwarf_number)
{
	const uint8_t *numbers = arch->frames.general.perf_numbers;
	return numbers ? numbers[dwarf_number] : dwarf_number;
}

uint64_t op_user_registers_mask(const struct op_arch *kernel)
{
	uint64_t mask = 0;
	for (size_t thread = 0; thread < OP_COUNT_OF(kernel->threads); thread++)
		for (size_t i = 0; kernel->threads[thread].arch && i < OP_USER_REGISTERS; i++)
			if (kernel->threads[thread].numbers[i] != OP_NO_REGISTER)
				mask |= UINT64_C(1) << kernel->threads[thread].numbers[i];
	for (unsigned i = 0; i < kernel->frames.general.count; i++)
		mask |= UINT64_C(1) << perf_number_of(kernel, i);
	return mask;
}

bool op_user_stack_take(const struct op_arch *kernel, uint64_t mask,
			const struct op_perf_decoded *sample, struct op_user_stack *out)
{
	const struct op_perf_registers *thread = &kernel->threads[sample->user_regs_abi == ABI_64];
	if (!thread->arch || (sample->user_regs_abi != ABI_32 && sample->user_regs_abi != ABI_64) ||
	    !(mask >> thread->numbers[OP_USER_PC] & mask >> thread->numbers[OP_USER_SP] & 1))
		return false;
	uint64_t by_number[64];
	struct op_cursor words = sample->user_regs;
	for (uint64_t left = mask; left; left &= left - 1) {
		const uint64_t value = op_cursor_u64(&words);
		by_number[__builtin_ctzll(left)] =
			sample->user_regs_abi == ABI_64 ? value : (uint32_t)value;
	}
	*out = (struct op_user_stack){ .arch = thread->arch,
				       .size = (uint32_t)sample->user_stack.left,
				       .bytes = sample->user_stack.at,
				       .is_swapped = sample->user_stack.swap };
	for (size_t i = 0; i < OP_USER_REGISTERS; i++)
		if (thread->numbers[i] != OP_NO_REGISTER && mask >> thread->numbers[i] & 1)
			out->registers[i] = by_number[thread->numbers[i]];
	for (unsigned i = 0; i < thread->arch->frames.general.count; i++) {
		const unsigned number = perf_number_of(thread->arch, i);
		if (!(mask >> number & 1))
			continue;
		out->general.values[i] = by_number[number];
		out->general.known |= UINT32_C(1) << i;
	}
	return true;
}
