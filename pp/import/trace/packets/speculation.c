#include "pp/import/trace/packets/speculation.h"

/* Far beyond any core. Only damage gets there. */
enum {
	MOST_HELD = 4096
};

void op_speculation_release(struct op_speculation *speculation)
{
	op_vec_release(&speculation->held);
}

/* What follows the last one committed can no longer be cancelled, and goes with it. */
struct op_error *op_speculation_commit(struct op_speculation *speculation, uint32_t count)
{
	size_t done = 0;
	for (; done < speculation->held.count; done++) {
		const struct op_element *element = &speculation->held.items[done];
		if (element->count > count)
			break;
		count -= element->count;
		speculation->depth -= element->count;
		OP_TRY(speculation->take(speculation->argument, element));
	}
	if (done)
		op_vec_splice(&speculation->held, 0, done, 0);
	return NULL;
}

struct op_error *op_speculation_hold(struct op_speculation *speculation,
				     const struct op_element *element)
{
	struct op_element single = *element;
	single.count = OP_MIN(element->count, 1);
	for (uint32_t i = 0; i < OP_MAX(element->count, 1); i++) {
		single.atoms = element->atoms >> i & 1;
		OP_TRY(op_vec_push(&speculation->held, single));
	}
	speculation->depth += element->count;
	const uint32_t most = speculation->held.count < MOST_HELD ? speculation->most : 0;
	return op_speculation_commit(speculation,
				     speculation->depth - OP_MIN(speculation->depth, most));
}

void op_speculation_cancel(struct op_speculation *speculation, uint32_t count)
{
	while (count && speculation->held.count) {
		const uint32_t cancelled = speculation->held.items[--speculation->held.count].count;
		count -= cancelled;
		speculation->depth -= cancelled;
	}
}

/* An address after that atom was where the wrong guess led. */
void op_speculation_reverse(struct op_speculation *speculation)
{
	for (size_t i = speculation->held.count; i--;) {
		struct op_element *element = &speculation->held.items[i];
		if (element->kind == OP_ELEMENT_ATOMS) {
			element->atoms ^= 1;
			return;
		}
		if (element->kind == OP_ELEMENT_ADDRESS)
			op_vec_splice(&speculation->held, i, 1, 0);
	}
}
