/* Gives waits their kinds, and the functions that they waited in, by the kernel's symbols.
 *
 * A switch is sampled inside the scheduler, and says at most whether the thread could be woken by a
 * signal. Once a flush has its kernel symbols, the callers tell a lock from a sleep. */
#pragma once

#include "libop/model/session.h"

/* The name of the function that holds a frame of a program or library, or NULL. */
typedef const char *op_frame_name_fn(void *argument, const struct op_frame_key *frame);

/* For the event WAIT, in counts, stacks and the timeline: drops the innermost frames that are only
 * those of switching and tracing, and moves rows to contexts with the right OP_LABEL_WAIT. Ids do
 * not change. After an error the flush has all of its samples.
 *
 * `user_name` may be NULL. It is asked about the innermost frames of waits that are of no known
 * kind otherwise. */
OP_MUST_CHECK struct op_error *op_wait_stacks_refine(struct op_session *flush,
						     op_frame_name_fn *user_name, void *argument);
