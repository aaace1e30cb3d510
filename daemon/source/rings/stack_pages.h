/* The kernel's copy of a stack stops at the first page that is not in memory, as in a large array
 * that is seldom filled. Reading such a page maps it, to the page of zeroes that all processes
 * share, and later copies go on past it. The read can wait for as long as that process likes, so it
 * is done on a thread of its own. */
#pragma once

#include "daemon/worker/thread_pool.h"
#include "libop/engine/stack_demand.h"

/* All zeroes is idle. */
struct op_stack_pages {
	struct op_thread_pool *pool; /* from the first request */
	bool is_busy;
};

/* Does nothing while an earlier request is under way, or without memory. */
void op_stack_pages_map(struct op_stack_pages *pages, struct op_uncopied uncopied);
void op_stack_pages_release(struct op_stack_pages *pages);
