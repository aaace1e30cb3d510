/* Since Linux 6.19, a call chain may end in a cookie where its user frames belong. The kernel walks
 * the user stack when the thread next leaves it, and writes one record for all the samples that
 * have that cookie. This holds such samples back, and joins the two. */
#pragma once

#include "libop/engine/source.h"

struct op_chain_thread {
	uint32_t key; /* the tid */
	OP_VEC(struct op_record *) samples;
	struct op_record *last_chain; /* a sample taken just after it can have the same cookie */
};

/* All zeroes is empty. */
struct op_deferred_chains {
	OP_TABLE(struct op_chain_thread) threads;
	size_t held_bytes;
	OP_VEC(uint64_t) joined;
};

void op_deferred_chains_release(struct op_deferred_chains *chains);

static inline bool op_chain_is_deferred(const struct op_sample_record *sample)
{
	return sample->chain_length >= 2 &&
	       sample->chain[sample->chain_length - 2] == OP_CHAIN_USER_DEFERRED;
}

/* Takes records in order of time, and passes on all but those of kind OP_RECORD_USER_CHAIN. Samples
 * whose chain is not deferred need not come here. */
OP_MUST_CHECK struct op_error *op_deferred_chains_take(struct op_deferred_chains *chains,
						       const struct op_record *record,
						       struct op_sources *to);

/* Passes on the samples that still wait, with the kernel's frames alone. */
OP_MUST_CHECK struct op_error *op_deferred_chains_drain(struct op_deferred_chains *chains,
							struct op_sources *to);
