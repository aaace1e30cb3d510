/* Saves in a flush the names of the addresses that were sampled, whoever knows them. */
#pragma once

#include "libop/names/queries.h"
#include "libop/store/session.h"

/* Answers what it can of sorted queries, of which there is at least one. */
typedef void op_names_ask_fn(void *argument, struct op_queries *queries);

struct op_name_saver {
	/* Set these; the rest starts as zeroes. */
	struct op_session *flush;
	uint64_t cut_ns; /* on the records' clock; 0 if the flush's dates cannot be told apart */

	size_t saved_bytes; /* which are capped */
	bool rekeyed;
};

/* Also replaces the dates in the offsets of generated code with load generations, even if `ask` is
 * NULL. */
OP_MUST_CHECK struct op_error *op_names_save(struct op_name_saver *saver, uint32_t image,
					     op_names_ask_fn *ask, void *argument);

/* After the last image, and before the flush is used again. Ids in it may change. */
OP_MUST_CHECK struct op_error *op_names_finish(struct op_name_saver *saver);
