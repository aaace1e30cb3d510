#include "daemon/source/bursts/target/registers.h"

#include "daemon/source/bursts/switches.h"
#include "libop/base/scope.h"

enum {
	ABI_64 = 2,
	X86_PC = 8,
	X86_FLAGS = 9,
	X86_RESUME_FLAG = 1 << 16,
	AARCH64_PC = 32,
	ARM_PC = 15,
};

#ifdef __x86_64__
#define ON_X86 true
#else
#define ON_X86 false
#endif

#define NEVER_SAMPLED (OP_UNKNOWN_VECTORS | OP_UNKNOWN_THREAD_POINTER | OP_UNKNOWN_GS_BASE)

bool op_sampled_registers_read(struct op_cursor *sample, struct op_sampled_registers *out)
{
	*out = (struct op_sampled_registers){ .abi = op_cursor_u64(sample) };
	for (int i = 0; out->abi && i < __builtin_popcountll(OP_SAMPLED_REGISTERS); i++)
		out->values[i] = op_cursor_u64(sample);
	if (ON_X86) /* a breakpoint sets this after its sample is taken */
		out->values[X86_FLAGS] &= ~(uint64_t)X86_RESUME_FLAG;
	return out->abi && !sample->failed;
}

static void from_x86_64(const uint64_t *values, struct op_registers *out)
{
	/* Where RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI and R8 to R15 are in a sample. */
	static const uint8_t places[] = { 0, 2, 3, 1, 7, 6, 4, 5, 12, 13, 14, 15, 16, 17, 18, 19 };
	*out = (struct op_registers){ .isa = OP_SET_X86_64,
				      .unknown = NEVER_SAMPLED,
				      .pc = values[X86_PC],
				      .flags = values[X86_FLAGS] };
	for (size_t i = 0; i < OP_COUNT_OF(places); i++)
		out->general[i] = values[places[i]];
}

static void from_arm(const uint64_t *values, bool wide, struct op_registers *out)
{
	const size_t pc = wide ? AARCH64_PC : ARM_PC;
	const uint64_t mask = wide ? UINT64_MAX : UINT32_MAX;
	*out = (struct op_registers){ .isa = wide ? OP_SET_AARCH64 : OP_SET_ARM,
				      .unknown = NEVER_SAMPLED | OP_UNKNOWN_FLAGS,
				      .pc = values[pc] & mask };
	for (size_t i = 0; i < pc; i++)
		out->general[i] = values[i] & mask;
}

bool op_registers_from_sample(const struct op_sampled_registers *sample, struct op_registers *out)
{
	const bool wide = sample->abi == ABI_64;
	if (!ON_X86)
		from_arm(sample->values, wide, out);
	else if (wide)
		from_x86_64(sample->values, out);
	return !ON_X86 || wide;
}

uint64_t op_registers_stack_pointer(const struct op_registers *registers)
{
	static const uint8_t numbers[OP_SET_COUNT] = {
		[OP_SET_X86_64] = 4, [OP_SET_AARCH64] = 31, [OP_SET_ARM] = 13
	};
	return registers->general[numbers[registers->isa]];
}
