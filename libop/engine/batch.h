/* Inside the engine: adds samples to the session's large hash tables, 32 at a time. The tables
 * are out of the CPU's cache whenever the recorder wakes, and a batch lets the cache misses
 * overlap. A full batch is applied by itself; apply the rest before reading the session. All
 * zeroes is empty. */
#pragma once

#include "libop/model/session.h"

struct op_batched {
	struct op_count count;
	uint32_t caller; /* a frame, or OP_NONE */
	enum op_stack_end stack_end;
	bool has_stack;
};

struct op_batch {
	struct op_batched entries[32];
	size_t count;
};

/* Makes room for a whole batch, which is why applying it cannot fail. Call it before each entry,
 * and before adding that entry's callers. */
OP_MUST_CHECK struct op_error *op_batch_prepare(const struct op_batch *batch, uint32_t frame_count,
						struct op_session *session);

void op_batch_add(struct op_batch *batch, const struct op_batched *entry,
		  struct op_session *session);
void op_batch_apply(struct op_batch *batch, struct op_session *session);

/* Both steps for a sample with no stack. False, with nothing done, without memory. */
static inline bool op_batch_add_flat(struct op_batch *batch, const struct op_count *count,
				     struct op_session *session)
{
	if (!batch->count && !op_table_reserve(&session->counts, OP_COUNT_OF(batch->entries)))
		return false;
	op_table_fetch_slot(&session->counts, &count->key);
	batch->entries[batch->count++] = (struct op_batched){ .count = *count };
	if (batch->count == OP_COUNT_OF(batch->entries))
		op_batch_apply(batch, session);
	return true;
}
