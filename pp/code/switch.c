/* Reads the jump table of a switch statement. */
#include "pp/code/graph.h"

#include "libop/arch/encoding.h"

enum {
	CHECK_DISTANCE = 16, /* instructions from the range check to the jump */
	MAX_ENTRIES = 1 << 16,
};

/* The number of entries, from the nearest comparison that a conditional jump follows; or 0. */
static uint32_t table_length(const struct op_listing *listing, uint32_t jump)
{
	bool checked = false;
	for (uint32_t back = 1; back <= OP_MIN(jump, CHECK_DISTANCE); back++) {
		const struct op_instruction *before = &listing->instructions.items[jump - back];
		if (!op_instruction_goes_on(before))
			break;
		const uint8_t *bytes = listing->code.bytes + (before->vaddr - listing->code.vaddr);
		uint32_t highest = 0;
		if (checked && listing->arch->compares_with(
				       op_cursor_over(bytes, before->size, false), &highest))
			return highest < MAX_ENTRIES ? highest + 1 : 0;
		checked |= before->conditional;
	}
	return 0;
}

/* A jump that names its table has addresses in it. Other tables hold offsets from their start. */
static struct op_error *read_table(const struct op_listing *listing,
				   const struct op_instruction *naming, uint32_t length,
				   struct op_cases *cases)
{
	size_t size = 0;
	const uint8_t *bytes = listing->view.bytes(listing->view.binary, naming->target, &size);
	struct op_cursor table = op_cursor_over(bytes, bytes ? size : 0, false);
	for (uint32_t i = 0; i < length; i++) {
		const uint64_t vaddr =
			naming->flow == OP_FLOW_JUMP
				? op_cursor_u64(&table)
				: naming->target + op_signed(op_cursor_u32(&table), 32);
		/* Compilers send a case that cannot happen to the end of the function. */
		if (!table.failed && vaddr == listing->code.vaddr + listing->code.size)
			continue;
		const struct op_instruction *target = op_listing_at(listing, vaddr);
		if (table.failed || !target) {
			cases->count = 0;
			break;
		}
		OP_TRY(op_vec_push(cases, op_listing_position(listing, target)));
	}
	return NULL;
}

static int by_position(const void *a, const void *b)
{
	return OP_ORDER(*(const uint32_t *)a, *(const uint32_t *)b);
}

struct op_error *op_switch_cases(const struct op_listing *listing, uint32_t jump,
				 struct op_cases *cases)
{
	cases->count = 0;
	const uint32_t length = listing->arch->compares_with ? table_length(listing, jump) : 0;

	/* The table's address may have been loaded long before, outside a loop. */
	for (uint32_t back = 0; length && back <= jump && !cases->count; back++) {
		const struct op_instruction *naming = &listing->instructions.items[jump - back];
		if (naming->target && !naming->direct && (!back || naming->flow != OP_FLOW_JUMP))
			OP_TRY(read_table(listing, naming, length, cases));
	}

	op_vec_sort(cases, by_position);
	size_t kept = 0;
	OP_VEC_EACH(position, cases)
		if (!kept || cases->items[kept - 1] != *position)
			cases->items[kept++] = *position;
	cases->count = kept;
	return NULL;
}
