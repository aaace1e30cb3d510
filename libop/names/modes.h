/* Tells interrupts from other kernel time, by the kernel's symbols.
 *
 * A sample says only that the processor was in the kernel, and in which task. An interrupt borrows
 * whichever task is running, so the engine labels it `kernel` or `idle`. Once a flush has its
 * kernel symbols, this corrects the samples whose function or callers show more. */
#pragma once

#include "libop/model/session.h"

/* Moves counts, stacks and their times to contexts with the right OP_LABEL_MODE. Ids of contexts do
 * not change. If the flush has a log, its rows must be where the engine put them.
 * After an error the flush has all of its samples. */
OP_MUST_CHECK struct op_error *op_modes_refine(struct op_session *flush);
