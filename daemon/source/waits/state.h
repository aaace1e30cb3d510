/* The state of the source of waits, which its files share.
 *
 * Each CPU has two rings. One has the times: every switch and waking, in a few dozen bytes. The
 * other has the stacks, which are a hundred times larger, so a burst that overflows it costs only
 * stacks.
 *
 * events.c opens what the plan calls for, drain.c reads the rings, poll.c reads /proc for what the
 * rings do not say, and budget.c counts the cost and changes the plan. A "read" is the recorder's
 * two passes over all sources, and the delivery of their records. */
#pragma once

#include "daemon/source/rings/state.h"
#include "daemon/source/waits/abilities.h"
#include "daemon/source/waits/meter.h"
#include "daemon/source/waits/plan.h"
#include "daemon/task/thread_wait.h"
#include "daemon/worker/thread_pool.h"
#include "libop/base/clock.h"

/* Times are on the records' clock. */
struct op_waiter {
	uint32_t key; /* its tid */
	uint32_t pid; /* 0 until a record gives it */

	enum op_wait_detail listed; /* OP_DETAIL_STACKS unless the filters single it out */
	bool is_off;                /* the engine has a wait of it that has not ended */
	bool is_placed;             /* and knows where */
	bool was_seen;              /* /proc has been asked about that wait */
	bool is_unsure;             /* its switches may have been missed, and none has come since */
	bool is_polled;
	bool is_counted; /* and `counts` is the start of its next total */
	bool is_urgent;  /* it is owed a visit, whatever that costs */
	bool has_exited;
	uint64_t born_ns;    /* 0 unless its fork was seen */
	uint64_t changed_ns; /* its latest switch */
	uint64_t polled_ns;  /* when is_polled last changed */
	uint32_t waits;      /* since the last review of the plan */
	float rate;          /* of waits a second, at that review */

	/* As /proc gave them at counted_ns, with `runs` increased at each switch in since. So after
	 * a gap, the same figure in /proc proves that it has not run. */
	struct op_thread_counts counts;
	uint64_t counted_ns;
	uint64_t process_cpu_ns; /* of all its process's threads, just before that; or 0 */
	uint64_t excess_ns;      /* CPU time that was counted late, and is yet to be subtracted */
};

struct op_wait_ring {
	struct op_ring ring;
	int fd;            /* an event that only owns it */
	uint32_t position; /* of the next record to read */
	uint32_t head;     /* where this pass stops */
};

struct op_wait_cpu {
	uint32_t number;
	struct op_wait_ring times, stacks; /* the second is mapped only if there are stacks */
	uint64_t last_ns;                  /* of the latest record of times */
	bool was_full;                     /* at this pass */
	bool expects_lost;                 /* the gap that the next LOST tells of is known */

	/* The latest switch. Events overlap for a moment when they are replaced, so one can come
	 * twice. */
	struct op_switch {
		uint32_t from, to;
	} last_switch;
	uint64_t last_switch_ns;
};

/* What has been used up in some stretch of time. */
struct op_wait_usage {
	double waits, plain_records, chain_records, stack_records;
	double reading_ns;  /* our CPU time for those */
	double polling_ns;  /* for /proc */
	double planning_ns; /* and for changing the events */
};

/* Times are monotonic. */
struct op_wait_budget {
	double share;     /* of one CPU */
	double credit_ns; /* what may yet be spent; negative after overspending */
	double credit_at_review_ns;
	double polling_credit_ns;
	double young_credit_ns; /* more for young threads, while all are polled */
	uint64_t charged_ns, reviewed_ns;
	uint64_t switches_at_review; /* the whole machine's */
	double hidden_rate;          /* of switches that the filters drop */
	enum op_wait_detail least;   /* that any thread of the profile has */
	bool fell_behind;            /* a ring has overflowed */
	bool has_sleeper;            /* a listed thread has stopped switching */

	struct op_wait_usage uncharged, since_review;
	struct op_wait_usage history; /* in which each review counts for more than the one before */
	double reading_ns;            /* our cost for one plain record; 0 until it is measured */
	double chains_per_wait;       /* when they were last recorded */

	/* Of the records of times in the present read. */
	uint64_t all_records, helper_records;

	/* Not yet in the ledger. */
	uint64_t cost_ns, no_stacks_ns, polled_ns;
};

struct op_fds {
	int *items;
	size_t count;
	size_t capacity;
};

struct op_switches {
	struct op_live *live;
	struct op_sampler *sampler;
	const struct op_perf_kernel *kernel;
	struct op_wait_abilities can;
	enum op_wait_detail best; /* that those allow */
	uint32_t own_pid;
	uint32_t event;
	struct op_engine *engine;
	struct op_order *order;

	OP_VEC(struct op_wait_cpu) cpus;
	OP_VEC(struct pollfd) poll_set;
	struct op_perf_layout times_layout, stacks_layout;
	struct op_fds times_fds, stacks_fds;
	struct op_thread_pool *closer;
	struct op_meter meter;
	struct op_memory_reader memory;

	OP_TABLE(struct op_waiter) threads;
	OP_TABLE(struct { uint32_t key; }) helpers; /* pids: see helpers.c */
	enum op_wait_detail others;                 /* the detail of threads that are not listed */
	size_t listed_count, polled_count;
	bool without_chains;   /* as in the plan */
	bool stacks_of_target; /* the events of stacks are on its threads, and not on whole CPUs */
	bool stacks_are_stale; /* the plan has changed for a thread of the target */
	struct op_wait_budget budget;

	bool running;
	bool must_reopen;     /* a CPU may have come online */
	bool must_list;       /* there may be threads that are not in the table */
	bool is_first_lap;    /* not every thread has been visited since the start */
	bool was_active;      /* the last read found switches */
	size_t urgent_visits; /* how many threads are owed one */

	size_t next_visit, next_young_visit; /* poll.c's positions in `threads` */

	/* On the records' clock. Switches after gap_ns are ignored until traced_ns, since when
	 * none has been missed. */
	uint64_t gap_ns, traced_ns;
	uint64_t flushed_ns, stopped_ns;

	/* The present read. */
	unsigned passes;
	size_t queued;    /* records that were in the queue after our last pass */
	uint64_t read_ns; /* when it began */
	uint64_t first_pass_ns, drained_cpu_ns; /* its CPU time, and the CPU clock after it */
	uint64_t own_records, other_records;    /* delivered since */
};

static inline uint64_t op_switches_now_ns(const struct op_switches *waits)
{
	return op_clock_ns(CLOCK_MONOTONIC) + waits->live->clock_skew_ns;
}

/* Of the calling thread, and of those that read memory for it. */
static inline uint64_t op_switches_cpu_ns(const struct op_switches *waits)
{
	return op_clock_ns(CLOCK_THREAD_CPUTIME_ID) + waits->memory.cpu_ns;
}

static inline enum op_wait_detail op_waiter_detail(const struct op_switches *waits,
						   const struct op_waiter *thread)
{
	return OP_MAX(waits->others, thread->listed);
}

/* Whether a process is the recorder, or one that it has started to help it. */
static inline bool op_switches_is_own(const struct op_switches *waits, uint32_t pid)
{
	return pid == waits->own_pid ||
	       (waits->helpers.count && op_table_find(&waits->helpers, &pid));
}

/* Whether a process is part of the profile. */
static inline bool op_switches_wants(const struct op_switches *waits, uint32_t pid,
				     uint64_t time_ns)
{
	if (!pid || pid == OP_NONE || op_switches_is_own(waits, pid))
		return false;
	return op_request_is_system_wide(waits->live->request) ||
	       op_descendants_hold(&waits->sampler->descendants, pid, time_ns);
}

/* source.c */

/* Opens the events for `others` and the listed threads, and polls the threads that they leave out.
 */
OP_MUST_CHECK struct op_error *op_switches_apply_plan(struct op_switches *waits, bool afresh);

OP_MUST_CHECK struct op_error *op_switches_note(struct op_switches *waits, const char *sentence);
OP_MUST_CHECK struct op_error *op_switches_add_to_ledger(const struct op_switches *waits,
							 enum op_ledger_item item, uint64_t value);

/* events.c */

/* Maps the rings of each online CPU that has none. ENOBUFS if there is no room for them. */
OP_MUST_CHECK struct op_error *op_switches_map_rings(struct op_switches *waits);

/* Brings the events in line with `others` and the listed threads, and misses no switch meanwhile.
 * With `afresh`, even those that need no change are opened again. */
OP_MUST_CHECK struct op_error *op_switches_open_events(struct op_switches *waits, bool afresh);
void op_switches_close_events(struct op_switches *waits);
void op_switches_release_events(struct op_switches *waits);

/* drain.c */

/* Chooses where the next pass stops. */
void op_switches_mark_rings(struct op_switches *waits);

/* One pass. Stacks that it lends stay in the rings until op_switches_release_stacks(). */
OP_MUST_CHECK struct op_error *op_switches_drain_rings(struct op_switches *waits, bool lend);
void op_switches_release_stacks(struct op_switches *waits);

/* helpers.c */

OP_MUST_CHECK struct op_error *op_switches_note_fork(struct op_switches *waits,
						     const struct op_record *fork);
void op_switches_note_exit(struct op_switches *waits, const struct op_record *exit);

/* For a switch or a waking between those two: counts it if either is a helper. */
void op_switches_count_helpers(struct op_switches *waits, uint32_t tid, uint32_t other_tid);

/* poll.c */

/* Tells the engine that switches are missing from that time, and has every thread looked at. */
OP_MUST_CHECK struct op_error *op_switches_begin_gap(struct op_switches *waits, uint64_t time_ns);

/* Visits threads in turn, for as long as the budget allows. Before a flush it allows more. */
OP_MUST_CHECK struct op_error *op_switches_poll(struct op_switches *waits, bool flushing);

/* After the plan has changed: starts or stops the polling of each thread that it has moved. The
 * old events recorded until closed_ns. */
OP_MUST_CHECK struct op_error *op_switches_follow_plan(struct op_switches *waits,
						       uint64_t closed_ns);

/* Before the engine is told of the thread's exit: has it count the wait that polling had found. */
OP_MUST_CHECK struct op_error *op_switches_end_polling(struct op_switches *waits,
						       struct op_waiter *thread, uint64_t exit_ns);

/* Adds the thread if it is new. NULL without memory. */
struct op_waiter *op_switches_thread(struct op_switches *waits, uint32_t tid);

/* Drops the threads that have ended, and outsiders that have long been quiet. */
void op_switches_forget_threads(struct op_switches *waits);

/* budget.c */

void op_switches_start_budget(struct op_switches *waits);

/* Takes from the credit what the kernel has spent since the last call, and so much of our own. */
void op_switches_charge(struct op_switches *waits, uint64_t cpu_ns);

/* Changes the plan if the budget is running out, or has room for more. */
OP_MUST_CHECK struct op_error *op_switches_review(struct op_switches *waits);

/* Whether most of the credit is unspent. */
bool op_switches_have_credit(const struct op_switches *waits);

OP_MUST_CHECK struct op_error *op_switches_report_budget(struct op_switches *waits);
