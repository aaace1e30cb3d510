#include "libop/unwind/registers.h"

#include <fnmatch.h>

#include "libop/base/scope.h"

enum {
	ABSENT = 64,
	ABI_32 = 1,
	ABI_64 = 2
};

struct op_arch {
	const char *machines;
	struct task_registers {
		enum op_isa isa;
		uint8_t numbers[OP_USER_REGISTERS]; /* pc, sp, fp, Thumb's fp, lr */
	} tasks[2];                                 /* of a 32-bit task, then of a 64-bit one */
};

/* An arm64 kernel gives a 32-bit task's pc, sp and lr under its own numbers for them. On x86-64,
 * vfork() keeps its return address in rdi, so that is taken as the link register; and ld.so's
 * resolver hangs its frame on rbx, which is taken as the second frame pointer. */
static const struct op_arch sets[] = {
	{ "*86*",
	  { { OP_ISA_I386, { 8, 7, 6, ABSENT, ABSENT } }, { OP_ISA_X86_64, { 8, 7, 6, 1, 5 } } } },
	{ "aarch64*",
	  { { OP_ISA_ARM, { 32, 31, 11, 7, 30 } }, { OP_ISA_ARM64, { 32, 31, 29, ABSENT, 30 } } } },
	{ "armv*",
	  { { OP_ISA_ARM, { 15, 13, 11, 7, 14 } }, { OP_ISA_ARM, { 15, 13, 11, 7, 14 } } } },
};

const struct op_arch *op_unwinding_arch(const char *machine)
{
	if (!fnmatch("armv8*", machine, 0)) /* an arm64 kernel, under a 32-bit personality */
		machine = "aarch64";
	for (size_t i = 0; i < OP_COUNT_OF(sets); i++)
		if (!fnmatch(sets[i].machines, machine, 0))
			return &sets[i];
	return NULL;
}

uint64_t op_user_registers_mask(const struct op_arch *set)
{
	uint64_t mask = 0;
	for (size_t task = 0; task < OP_COUNT_OF(set->tasks); task++)
		for (size_t i = 0; i < OP_USER_REGISTERS; i++)
			if (set->tasks[task].numbers[i] != ABSENT)
				mask |= UINT64_C(1) << set->tasks[task].numbers[i];
	return mask;
}

bool op_user_stack_take(const struct op_arch *set, const struct op_perf_decoded *sample,
			struct op_user_stack *out)
{
	if (sample->user_regs_abi != ABI_32 && sample->user_regs_abi != ABI_64)
		return false;
	const struct task_registers *task = &set->tasks[sample->user_regs_abi == ABI_64];
	const uint64_t mask = op_user_registers_mask(set);
	*out = (struct op_user_stack){ .isa = task->isa,
				       .size = (uint32_t)sample->user_stack.left,
				       .bytes = sample->user_stack.at };
	for (size_t i = 0; i < OP_USER_REGISTERS; i++) {
		if (task->numbers[i] == ABSENT)
			continue;
		struct op_cursor words = sample->user_regs;
		const uint64_t before = mask & ((UINT64_C(1) << task->numbers[i]) - 1);
		op_cursor_take(&words, (uint64_t)__builtin_popcountll(before) * sizeof(uint64_t));
		const uint64_t value = op_cursor_u64(&words);
		out->registers[i] = sample->user_regs_abi == ABI_64 ? value : (uint32_t)value;
	}
	return true;
}
