/* Holds back each sample that only a later record of its thread completes. There are two kinds.
 *
 * Since Linux 6.19, a call chain may end in a cookie where its user frames belong. The kernel walks
 * the user stack when the thread next leaves it, and writes one record for all the samples that
 * have that cookie.
 *
 * simpleperf record --trace-offcpu samples each thread as it leaves a CPU. Such a sample stands for
 * the time until the thread is next seen running. */
#pragma once

#include "libop/engine/source.h"

struct op_held_thread {
	uint32_t key; /* the tid */
	OP_VEC(struct op_record *) samples;
	struct op_record *last_chain; /* a sample taken just after it can have the same cookie */
};

struct op_held {
	/* Set these; the rest starts as zeroes. */
	struct op_sources *to;
	bool for_sleeps;      /* and not for chains */
	uint32_t sleep_event; /* the number of the event of sleeps, or OP_NONE */

	OP_TABLE(struct op_held_thread) threads;
	size_t bytes; /* of the samples */
	OP_VEC(uint64_t) joined;
};

void op_held_release(struct op_held *held);

static inline bool op_chain_is_deferred(const struct op_sample_record *sample)
{
	return sample->chain_length >= 2 &&
	       sample->chain[sample->chain_length - 2] == OP_CHAIN_USER_DEFERRED;
}

/* Takes records in order of time, and passes on all but user chains. While there is no
 * event of sleeps, samples whose chain is not deferred need not come here. */
OP_MUST_CHECK struct op_error *op_held_take(struct op_held *held, const struct op_record *record);

/* Passes on the samples that still wait. A chain then has the kernel's frames alone. A sleep weighs
 * nothing, as in simpleperf's report: the thread may have ended. */
OP_MUST_CHECK struct op_error *op_held_drain(struct op_held *held);
