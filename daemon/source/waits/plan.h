/* Chooses how much to record of each thread's switches, so as to stay within a budget of CPU time.
 * It is only arithmetic.
 *
 * Nearly all switches are usually those of a few threads. So those few are given up first, and the
 * rest, whose waits are the long ones, keep everything. Polling loses wakers and cuts long waits
 * short, so no thread of the profile is polled to pay for stacks. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* From the most detail to the least. */
enum op_wait_detail {
	OP_DETAIL_STACKS, /* each switch, with its stack and waker */
	OP_DETAIL_TIMES,  /* each switch and waker, but few stacks; /proc gives those of long waits
			   */
	OP_DETAIL_POLLED, /* no switch: /proc gives totals, and waits that span two readings */
};

/* At OP_DETAIL_TIMES one switch in this many has a stack. It is prime, to be out of step with
 * loops. */
#define OP_THINNED_STACK_PERIOD 31

/* The kernel tests a filter's thread ids one by one, at every switch. */
#define OP_MOST_LISTED_THREADS 32

/* A thread that waits less often than this each second is never singled out. */
#define OP_LEAST_BUSY_RATE 50

/* In nanoseconds of CPU time, the kernel's and ours together. */
struct op_wait_costs {
	double times_ns;   /* of one wait's switches and waking */
	double stack_ns;   /* more for its stack */
	double thinned_ns; /* or for its share of the stacks at OP_DETAIL_TIMES */
	double chain_ns;   /* more, on average, for the chain of an interrupt that ends it */
	double filter_ns;  /* of a switch that is filtered out */
	double listed_ns;  /* more at every switch, for each thread in the filter */
};

/* Rates are for one second. */
struct op_wait_load {
	double switches; /* on the whole machine */

	size_t busy_count;                         /* 0 if the kernel cannot filter */
	double busy_waits[OP_MOST_LISTED_THREADS]; /* in the order in which to give them up */
	size_t busy_outsiders;                     /* the first so many are not in the profile */

	double other_waits;    /* of the profile's other threads */
	double outside_waits;  /* and of all the rest */
	bool stacks_of_target; /* outsiders have none */
};

/* The first `polled` of the busy threads are polled, the rest of the first `listed` have only
 * times, and all other threads have `others`. */
struct op_wait_plan {
	enum op_wait_detail others;
	size_t polled, listed;

	/* At OP_DETAIL_STACKS, an interrupt that ends a wait has no chain. The kernel cannot take
	 * those for the target alone, so other programs may make them too dear. */
	bool without_chains;
};

/* CPU time that may be spent in a second. */
struct op_wait_allowance {
	double full_ns;    /* on a plan with stacks and chains */
	double reduced_ns; /* on any other; no less */
};

/* For one second. Polling has a budget of its own, and is not included. */
double op_wait_plan_cost_ns(struct op_wait_plan plan, const struct op_wait_load *load,
			    const struct op_wait_costs *costs);

/* Of the plans within the allowance, one that polls the fewest threads of the profile, and then has
 * the most detail, but no more than `best`. */
struct op_wait_plan op_wait_plan_choose(enum op_wait_detail best, const struct op_wait_load *load,
					const struct op_wait_costs *costs,
					struct op_wait_allowance allowed);

/* The recorder's cost for one more record, from its `estimate_ns` so far (0 for none) and what it
 * has spent on the latest records. That includes work which fewer records would not save, such as
 * on a program's first stacks, so the estimate falls at once and rises only by steps. */
double op_wait_reading_cost_ns(double estimate_ns, double spent_ns, double records);
