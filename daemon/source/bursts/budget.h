/* Holds the cost of bursts to a share of the CPU time of the programs being profiled, and says how
 * much of that time each burst stands for.
 *
 * Samples earn credit, and bursts spend it. Show it every sample, ask op_burst_budget_wait_ns()
 * before a burst, and op_burst_budget_claim_ns() after one. */
#pragma once

#include "libop/base/table.h"
#include "libop/model/event.h"
#include "libop/perf/record.h"

struct op_process_clock {
	uint32_t key;     /* the pid */
	uint32_t sampled; /* since the clock was last read */
	uint64_t cpu_ns;
};

/* Set `percent`, and leave the rest zero. */
struct op_burst_budget {
	uint32_t percent;
	uint64_t earned_ns; /* the programs' CPU time */
	uint64_t spent_ns;
	int64_t balance_ns;    /* what may be spent now */
	bool spending_savings; /* a series of bursts is using up the balance */

	/* A timer's samples tell the time, even of processes that are gone before we look. Other
	 * events only tell whose clocks to read. */
	bool has_timer;
	uint32_t timer_event;
	OP_TABLE(struct op_process_clock) clocks;
	uint64_t samples, user_samples; /* of those others, since the clocks were read */

	double unclaimed_ns; /* time in user mode that no burst stands for yet */
	double usual_claim;  /* a running mean */
	uint64_t claims;
};

void op_burst_budget_release(struct op_burst_budget *budget);

/* Each sample that is kept. */
void op_burst_budget_observe(struct op_burst_budget *budget, const struct op_record *record,
			     const struct op_event *event);

/* After a batch of samples: reads the CPU clocks of the processes that had some. */
void op_burst_budget_read_clocks(struct op_burst_budget *budget);

void op_burst_budget_spend(struct op_burst_budget *budget, uint64_t cost_ns);

/* How much more CPU time the programs must use before the next burst; 0 if it can be now.
 *
 * The first burst in a process costs several times more than the next, since its code has to be
 * translated. Paying for each in turn, we might find a new process every time. So a process that is
 * not `translated` waits until credit has been saved, which is then spent on a series of bursts. */
uint64_t op_burst_budget_wait_ns(struct op_burst_budget *budget, bool translated);

/* The user time that a burst stands for. Bursts come at a rate that depends on the budget and on
 * what they cost, so each takes a part of the time that has passed, in proportion to its `claim`
 * (above 0) among those of recent bursts. No time is given out twice. */
double op_burst_budget_claim_ns(struct op_burst_budget *budget, double claim);

/* In place of a burst, for a thread that gives none: its time must not go to other threads. */
void op_burst_budget_forfeit(struct op_burst_budget *budget);
