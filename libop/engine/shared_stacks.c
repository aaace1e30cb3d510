#include "libop/engine/shared_stacks.h"

void op_shared_stack_free(struct op_shared_stack *stack)
{
	if (!stack || --stack->references)
		return;
	for (uint32_t i = 0; i < stack->count; i++)
		op_mapped_file_free(stack->frames[i].code);
	free(stack);
}

void op_shared_stacks_release(struct op_shared_stacks *stacks)
{
	for (size_t i = 0; i < OP_COUNT_OF(stacks->recent); i++)
		op_shared_stack_free(OP_MOVE(stacks->recent[i]));
}

static bool has_frames(const struct op_shared_stack *stack, const struct op_place *frames,
		       uint32_t count)
{
	if (!stack || stack->count != count)
		return false;
	for (uint32_t i = 0; i < count; i++)
		if (stack->frames[i].offset != frames[i].offset ||
		    stack->frames[i].code != frames[i].code)
			return false;
	return true;
}

struct op_shared_stack *op_shared_stack_of(struct op_shared_stacks *stacks,
					   const struct op_place *frames, uint32_t count)
{
	uint64_t sum = 0;
	for (uint32_t i = 0; i < count; i++)
		sum = 3 * sum + frames[i].offset;
	struct op_shared_stack **slot =
		&stacks->recent[op_table_hash(&sum, sizeof sum) % OP_COUNT_OF(stacks->recent)];
	if (!has_frames(*slot, frames, count)) {
		struct op_shared_stack *stack = malloc(sizeof *stack + count * sizeof *frames);
		if (!stack)
			return NULL;
		*stack = (struct op_shared_stack){ .references = 1, .count = count };
		for (uint32_t i = 0; i < count; i++)
			stack->frames[i] = (struct op_place){ frames[i].offset,
							      op_mapped_file_hold(frames[i].code) };
		op_shared_stack_free(*slot);
		*slot = stack;
	}
	(*slot)->references++;
	return *slot;
}

bool op_shared_stack_is_fixed(struct op_shared_stack *stack, uint64_t time_ns)
{
	for (uint32_t i = 0; !stack->is_fixed && i < stack->count; i++) {
		const struct op_mapped_file *code = stack->frames[i].code;
		if (code->state != OP_MAPPED_IDENTIFIED || code->image.kind == OP_IMAGE_ANON)
			return false;
		stack->valid_from_ns = OP_MAX(stack->valid_from_ns, code->valid_from_ns);
	}
	stack->is_fixed = true;
	return time_ns >= stack->valid_from_ns;
}
