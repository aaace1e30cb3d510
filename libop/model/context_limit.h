/* Brings the contexts of one step of a timeline down to a number, by giving up the least useful
 * names. Process ids, thread names and cgroups go before commands:
 *
 * 1. A context with an even share of the weight, or more, stays as it is.
 * 2. Each command then gets one context for each of its modes, the heaviest first.
 * 3. Any room that is left goes to the heaviest of their threads and cgroups.
 *
 * Contexts that are joined keep the labels that they agree on; another name becomes [other].
 * Commands that get no room become [other] in all but their mode, kind of wait and CPU, and
 * those few contexts come on top of the limit. */
#pragma once

#include "libop/model/session.h"

struct op_weighed_context {
	uint32_t context;
	uint64_t weight;
};

/* `list` has distinct contexts of one span and event, the heaviest first. Each is replaced with the
 * one that is to take its samples, which may be new in the session. */
OP_MUST_CHECK struct op_error *op_contexts_limit(struct op_session *session,
						 struct op_weighed_context *list, size_t count,
						 size_t most);
