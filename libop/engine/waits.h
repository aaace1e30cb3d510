/* Inside the engine: follows each thread through its switches, and decides which waits to keep.
 *
 * A wait lasts from when a thread leaves its CPU until it runs again. Where the waking is seen, it
 * has a blocked part and a runnable part, which are counted with the same stack and different
 * kinds.
 *
 * A long wait, one of the threshold or more, is always kept, and gets a row in the timeline. If it
 * is going on at a cut, the time so far is counted, and the rest later.
 *
 * A thread's short waits are gathered in batches that add up to about the threshold. One wait of
 * each batch is chosen, with a chance in proportion to its length, and is counted with the time of
 * the whole batch. So each wait's expected weight is its length, and each thread's total is exact.
 * Blocked and runnable time have a batch each, which makes their totals exact too. */
#pragma once

#include "libop/engine/cpu_runs.h"
#include "libop/engine/wait_counts.h"

struct op_waits;

/* It borrows the engine and those parts of it. */
OP_MUST_CHECK struct op_error *op_waits_new(struct op_engine *engine, struct op_locator *locator,
					    struct op_labeller *labeller,
					    struct op_tallies *tallies, uint32_t event,
					    struct op_waits **out);
void op_waits_free(struct op_waits *waits);

/* Takes every record but samples, in order of time, before the table of processes does. */
OP_MUST_CHECK struct op_error *op_waits_consume(struct op_waits *waits,
						const struct op_record *record);

/* As the engine's functions of these names. */
OP_MUST_CHECK struct op_error *op_waits_caught_up(struct op_waits *waits, uint64_t time_ns);
bool op_waits_is_waiting(const struct op_waits *waits, uint64_t up_to_ns);

/* Counts the waits whose answers have all come, and those from before give_up_ns. */
OP_MUST_CHECK struct op_error *op_waits_retry(struct op_waits *waits, uint64_t give_up_ns);

/* Before a cut: counts every batch, and the long waits that have not ended. */
OP_MUST_CHECK struct op_error *op_waits_flush(struct op_waits *waits);

void op_waits_keep_texts(const struct op_waits *waits, struct op_text_pool *pool);
