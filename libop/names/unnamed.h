/* The addresses in one process's generated code that were stored with no name. A runtime may yet
 * name them: Java writes its perf map only as it exits. A later flush then saves symbols that cover
 * them where they are, in generation 0 (see generations.h).
 *
 * An address takes a byte or two. All zeroes is an empty set. */
#pragma once

#include "libop/model/session.h"
#include "libop/names/queries.h"

struct op_unnamed {
	struct op_buffer steps; /* from each address to the next, as varints */
	uint64_t since_ns;      /* when the first was sampled */
	bool overflowed;        /* some were left out */
	uint64_t lost_samples;  /* at those; the caller counts them */
	struct op_image image;  /* a copy, without symbols */

	OP_VEC(struct op_unnamed_range {
		uint64_t start;
		uint64_t end;
	}) named; /* the symbols saved so far, in order; a new one must not overlap them */
};

void op_unnamed_release(struct op_unnamed *unnamed);

/* Adds the address of each query that has no answer and is not `past_limit`. If there is no room it
 * adds none, and sets `overflowed`. */
OP_MUST_CHECK struct op_error *op_unnamed_add(struct op_unnamed *unnamed,
					      const struct op_image *image,
					      const struct op_queries *queries);

/* Whether a symbol that was saved late holds the address. A later sample there that gets no answer
 * must be stored elsewhere, or it would have that name. */
bool op_unnamed_is_covered(const struct op_unnamed *unnamed, uint64_t address);

/* Fills an empty list with a query for each address. */
OP_MUST_CHECK struct op_error *op_unnamed_queries(const struct op_unnamed *unnamed,
						  struct op_queries *out);

/* Takes those queries back, saves their answers in the flush, and forgets the addresses that had
 * one. Sets *any if there was one. */
OP_MUST_CHECK struct op_error *op_unnamed_save(struct op_unnamed *unnamed,
					       const struct op_queries *queries,
					       struct op_session *flush, bool *any);
