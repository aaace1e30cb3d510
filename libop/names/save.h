/* Saves in a flush the names of the addresses that were sampled, whoever knows them. */
#pragma once

#include "libop/model/session.h"
#include "libop/names/generations.h"
#include "libop/names/queries.h"

/* In place of a name, where two pieces of code held an address and either may have run. */
#define OP_NAME_REUSED "[address reused]"

/* Answers what it can of sorted queries, of which there is at least one. */
typedef void op_names_ask_fn(void *argument, struct op_queries *queries);

struct op_name_saver {
	/* Set these; the rest starts as zeroes. */
	struct op_session *flush;
	uint64_t cut_ns; /* on the records' clock; 0 if the flush's dates cannot be told apart */
	uint64_t earliest_ns; /* no sample without a date is older; may be 0 */

	/* These may change from one image of generated code to the next. */
	uint64_t date_step_ns;
	struct op_generations *generations; /* the same at each flush; NULL if there is only one */

	OP_VEC(struct op_offset_slot {
		uint32_t image;
		uint64_t *offset;
		uint64_t *run_end; /* of a branch to that offset; or NULL */
	}) slots;                  /* every offset in the flush, by image */
	bool rekeyed;
};

/* Also replaces the dates in the offsets of generated code with load generations, even if `ask` is
 * NULL. After an error the saver is finished. */
OP_MUST_CHECK struct op_error *op_names_save(struct op_name_saver *saver, uint32_t image,
					     op_names_ask_fn *ask, void *argument);

/* After the last image, and before the flush is used again. Ids in it may change. */
OP_MUST_CHECK struct op_error *op_names_finish(struct op_name_saver *saver);
