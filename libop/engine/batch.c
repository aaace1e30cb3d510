#include "libop/engine/batch.h"

static struct op_frame_key leaf_of(const struct op_batched *entry)
{
	return (struct op_frame_key){ entry->count.key.offset, entry->count.key.image,
				      entry->caller };
}

struct op_error *op_batch_prepare(const struct op_batch *batch, uint32_t frame_count,
				  struct op_session *session)
{
	const uint32_t most = OP_COUNT_OF(batch->entries);
	const bool ready =
		(batch->count || op_table_reserve(&session->counts, most)) &&
		(!frame_count || (op_table_reserve(&session->frames, most + frame_count) &&
				  op_table_reserve(&session->stacks, most)));
	return ready ? NULL : op_error_no_memory();
}

void op_batch_add(struct op_batch *batch, const struct op_batched *entry,
		  struct op_session *session)
{
	const struct op_frame_key leaf = leaf_of(entry);
	op_table_fetch_slot(&session->counts, &entry->count.key);
	if (entry->has_stack)
		op_table_fetch_slot(&session->frames, &leaf);
	batch->entries[batch->count++] = *entry;
	if (batch->count == OP_COUNT_OF(batch->entries))
		op_batch_apply(batch, session);
}

static void fetch_rows(const struct op_batched *entry, const struct op_session *session)
{
	const struct op_frame_key leaf = leaf_of(entry);
	op_table_fetch_row(&session->counts, &entry->count.key);
	if (entry->has_stack)
		op_table_fetch_row(&session->frames, &leaf);
}

/* Adds the innermost frame, without which the stack has no key. */
static struct op_stack stack_of(const struct op_batched *entry, struct op_session *session)
{
	const struct op_frame_key leaf = leaf_of(entry);
	struct op_stack stack = { .key = { .context = entry->count.key.context,
					   .end = entry->stack_end },
				  .tally = entry->count.tally };
	op_error_free(op_session_add_frame(session, &leaf, &stack.key.leaf));
	return stack;
}

/* Each loop prefetches what the next one needs. No addition can fail, after op_batch_prepare(). */
void op_batch_apply(struct op_batch *batch, struct op_session *session)
{
	for (size_t i = 0; i < batch->count; i++)
		fetch_rows(&batch->entries[i], session);

	struct op_stack stacks[OP_COUNT_OF(batch->entries)];
	size_t stack_count = 0;
	for (size_t i = 0; i < batch->count; i++) {
		const struct op_batched *entry = &batch->entries[i];
		op_error_free(op_session_add_count(session, &entry->count));
		if (!entry->has_stack)
			continue;
		struct op_stack *stack = &stacks[stack_count++];
		*stack = stack_of(entry, session);
		op_table_fetch_slot(&session->stacks, &stack->key);
	}
	for (size_t i = 0; i < stack_count; i++)
		op_table_fetch_row(&session->stacks, &stacks[i].key);
	for (size_t i = 0; i < stack_count; i++)
		op_error_free(op_session_add_stack(session, &stacks[i]));
	batch->count = 0;
}
