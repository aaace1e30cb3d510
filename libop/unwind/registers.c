#include "libop/unwind/registers.h"

#include "libop/base/scope.h"

enum {
	ABI_32 = 1,
	ABI_64 = 2
};

uint64_t op_user_registers_mask(const struct op_arch *kernel)
{
	uint64_t mask = 0;
	for (size_t thread = 0; thread < OP_COUNT_OF(kernel->threads); thread++)
		for (size_t i = 0; kernel->threads[thread].arch && i < OP_USER_REGISTERS; i++)
			if (kernel->threads[thread].numbers[i] != OP_NO_REGISTER)
				mask |= UINT64_C(1) << kernel->threads[thread].numbers[i];
	return mask;
}

bool op_user_stack_take(const struct op_arch *kernel, const struct op_perf_decoded *sample,
			struct op_user_stack *out)
{
	const struct op_perf_registers *thread = &kernel->threads[sample->user_regs_abi == ABI_64];
	if (!thread->arch || (sample->user_regs_abi != ABI_32 && sample->user_regs_abi != ABI_64))
		return false;
	const uint64_t mask = op_user_registers_mask(kernel);
	*out = (struct op_user_stack){ .arch = thread->arch,
				       .size = (uint32_t)sample->user_stack.left,
				       .bytes = sample->user_stack.at };
	for (size_t i = 0; i < OP_USER_REGISTERS; i++) {
		if (thread->numbers[i] == OP_NO_REGISTER)
			continue;
		struct op_cursor words = sample->user_regs;
		const uint64_t before = mask & ((UINT64_C(1) << thread->numbers[i]) - 1);
		op_cursor_take(&words, (uint64_t)__builtin_popcountll(before) * sizeof(uint64_t));
		const uint64_t value = op_cursor_u64(&words);
		out->registers[i] = sample->user_regs_abi == ABI_64 ? value : (uint32_t)value;
	}
	return true;
}
