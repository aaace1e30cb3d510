/* The timeline says when things happened inside the spans of a session. Counts stay exact and know
 * only their span; the timeline repeats their samples with times, in as much detail as there is
 * room for.
 *
 * It is a run of intervals, each cut into equal steps. An entry is some of the samples of one step.
 * A thinned interval keeps a few of each step's samples, and lets them stand for the rest: the
 * entries of a step still add up to exactly what was counted in it.
 *
 * Times are CLOCK_BOOTTIME of the row's recording, as those of spans are. A row belongs to the span
 * of the flush that brought it, and may be from before that span began. */
#pragma once

#include "libop/base/vec.h"
#include "libop/model/tally.h"

/* Both are OP_NONE if the thread is not known. */
struct op_thread_id {
	uint32_t pid;
	uint32_t tid;
};

enum op_thinning {
	OP_THINNING_NONE = 0,  /* every sample, with its thread and stack */
	OP_THINNING_SOME = 1,  /* some of them */
	OP_THINNING_NAMES = 2, /* only totals by context */
};

/* Why an interval is worth keeping. Those with less interest are thinned first. */
enum op_interest {
	OP_INTEREST_ORDINARY = 0,
	OP_INTEREST_UNUSUAL = 1, /* it stands out from the time around it, or holds a stall */
	OP_INTEREST_MARKED = 2,
};

/* A stretch of time for which the timeline was kept, in one way. A step with no entries had no
 * samples. Steps begin at multiples of step_ns, so the first and the last may be cut short.
 *
 * A mark can save in full what an earlier flush has stored thinned. So intervals may overlap on
 * disk, where the one with more detail counts; in a session that has been read they do not. */
struct op_interval {
	uint32_t span;
	enum op_thinning thinning;
	enum op_interest interest;
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t step_ns;
};

struct op_timed {
	uint32_t interval;
	uint32_t step;    /* from 0, which holds the interval's start */
	uint32_t context; /* of the interval's span */
	uint32_t leaf; /* a frame, with its callers if it had a stack; OP_NONE for only a total */
	struct op_thread_id thread;
	uint16_t has_stack;
	uint16_t stack_end;    /* enum op_stack_end */
	uint32_t kept;         /* the samples that were really there; 0 with no leaf */
	struct op_tally tally; /* of all the samples that it stands for */
};

/* An instant that a user has noted. */
struct op_mark {
	uint32_t span;
	uint64_t time_ns;
	char *text; /* owned; untrusted */
};

/* A thread's part in another's wait. */
struct op_party {
	struct op_thread_id thread;
	uint32_t context; /* OP_NONE if there is no such party, or it is not known */
	uint32_t leaf;    /* where it was; or OP_NONE */
};

enum op_wait_flag {
	OP_WAIT_UNENDED = 1,      /* it went on after end_ns */
	OP_WAIT_BEGAN_BEFORE = 2, /* it had begun before start_ns, when recording did */
	OP_WAIT_PREEMPTED = 4,    /* the thread could have run all the time */
	OP_WAIT_WOKEN_BY_IRQ = 8, /* the waker is an interrupt, and its thread only a bystander */
	OP_WAIT_JOINED = 16,      /* it stands for several waits: see struct op_wait */
};

/* A long wait: from when a thread left its CPU until it ran again. Its time is in the counts of
 * the event WAIT too, but in no struct op_timed; those have the short waits.
 *
 * One that has not ended is stored at each flush. Of rows with the same thread and start, the one
 * that ends last counts, and a session that has been read has only that.
 *
 * Under a budget, the routine waits of one thread and stack, or later of one name, are joined. The
 * row then runs from the start of the first to the end of the last, and has no other party. */
struct op_wait {
	struct op_party waiter; /* its context has the span, and the kind of wait as a label */
	struct op_party waker;
	struct op_party cpu_holder; /* who ran longest on the CPU that it then waited for */
	uint16_t stack_end;         /* enum op_stack_end, of the waiter's stack */
	uint16_t flags;             /* enum op_wait_flag */
	uint64_t start_ns;
	uint64_t woken_ns; /* from here on it waited for a CPU; 0 if that is not known */
	uint64_t end_ns;

	/* Only with OP_WAIT_JOINED. */
	uint64_t joined_ns;     /* how long they took in all, */
	uint64_t joined_cpu_ns; /* and the part of that after they were woken */
	uint32_t count;
};

static inline uint32_t op_wait_count(const struct op_wait *wait)
{
	return wait->flags & OP_WAIT_JOINED ? wait->count : 1;
}

static inline uint64_t op_wait_ns(const struct op_wait *wait)
{
	return wait->flags & OP_WAIT_JOINED ? wait->joined_ns : wait->end_ns - wait->start_ns;
}

/* How much of it is between two times. Joined waits are taken to be spread evenly. */
uint64_t op_wait_ns_within(const struct op_wait *wait, uint64_t start_ns, uint64_t end_ns);

/* Initialises an array with the addresses of its parties, the waiter first. */
#define OP_WAIT_PARTIES(wait)                                        \
	{                                                            \
		&(wait)->waiter, &(wait)->waker, &(wait)->cpu_holder \
	}

/* All zeroes is empty. Rows are in no particular order. */
struct op_timeline {
	OP_VEC(struct op_interval) intervals;
	OP_VEC(struct op_timed) entries;
	OP_VEC(struct op_mark) marks;
	OP_VEC(struct op_wait) waits;
};

void op_timeline_release(struct op_timeline *timeline);

/* Adds a copy of the mark and its text. */
OP_MUST_CHECK struct op_error *op_timeline_add_mark(struct op_timeline *timeline,
						    struct op_mark mark);

/* The step that holds a time, which is not before the interval. */
static inline uint32_t op_step_at(const struct op_interval *interval, uint64_t time_ns)
{
	return (uint32_t)(time_ns / interval->step_ns - interval->start_ns / interval->step_ns);
}

/* The ends of a step, within its interval. */
static inline uint64_t op_step_start_ns(const struct op_interval *interval, uint32_t step)
{
	const uint64_t first = interval->start_ns - interval->start_ns % interval->step_ns;
	return step ? first + step * interval->step_ns : interval->start_ns;
}

static inline uint64_t op_step_end_ns(const struct op_interval *interval, uint32_t step)
{
	const uint64_t next = op_step_start_ns(interval, step + 1);
	return next < interval->end_ns ? next : interval->end_ns;
}
