#include "libop/engine/batch.h"

#define EACH_ENTRY(entry, batch)                                                               \
	for (const struct op_batched *entry = (batch)->entries; /* NOLINT(bugprone-macro-*) */ \
	     (entry) < (batch)->entries + (batch)->count; (entry)++)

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
		op_batch_settle(batch, session);
}

void op_batch_settle(struct op_batch *batch, struct op_session *session)
{
	EACH_ENTRY(entry, batch)
	{
		const struct op_frame_key leaf = leaf_of(entry);
		op_table_fetch_row(&session->counts, &entry->count.key);
		if (entry->has_stack)
			op_table_fetch_row(&session->frames, &leaf);
	}

	struct op_stack stacks[OP_COUNT_OF(batch->entries)];
	size_t stack_count = 0;
	EACH_ENTRY(entry, batch)
	{
		op_error_free(op_session_add_count(session, &entry->count));
		if (!entry->has_stack)
			continue;
		const struct op_frame_key leaf = leaf_of(entry);
		struct op_stack *stack = &stacks[stack_count++];
		*stack = (struct op_stack){ { OP_NONE, entry->count.key.context, entry->stack_end },
					    entry->count.tally };
		op_error_free(op_session_add_frame(session, &leaf, &stack->key.leaf));
		op_table_fetch_slot(&session->stacks, &stack->key);
	}
	for (size_t i = 0; i < stack_count; i++)
		op_table_fetch_row(&session->stacks, &stacks[i].key);
	for (size_t i = 0; i < stack_count; i++)
		op_error_free(op_session_add_stack(session, &stacks[i]));
	batch->count = 0;
}
