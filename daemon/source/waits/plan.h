/* Chooses how much to record of each thread's switches, so as to stay within a budget of CPU time.
 * It is only arithmetic.
 *
 * Nearly all switches are usually those of a few threads. So those few are given up first, and the
 * rest, whose waits are the long ones, keep everything. */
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
	double times_ns;  /* of one wait at OP_DETAIL_TIMES */
	double stack_ns;  /* more for its stack */
	double filter_ns; /* of a switch that is filtered out */
	double listed_ns; /* more at every switch, for each thread in the filter */
};

/* Rates are for one second. */
struct op_wait_load {
	double switches;                           /* on the whole machine */
	double other_waits;                        /* of all threads but these: */
	size_t busy_count;                         /* 0 if the kernel cannot filter */
	double busy_waits[OP_MOST_LISTED_THREADS]; /* in the order in which to give them up */
};

/* The first `polled` of the busy threads are polled, the rest of the first `listed` have only
 * times, and all other threads have `others`. */
struct op_wait_plan {
	enum op_wait_detail others;
	size_t polled, listed;
};

/* For one second. Polling has a budget of its own, and is not included. */
double op_wait_plan_cost_ns(struct op_wait_plan plan, const struct op_wait_load *load,
			    const struct op_wait_costs *costs);

/* The plan with the most detail, but no more than `best`, that costs at most so much a second. */
struct op_wait_plan op_wait_plan_choose(enum op_wait_detail best, const struct op_wait_load *load,
					const struct op_wait_costs *costs, double allowed_ns);
