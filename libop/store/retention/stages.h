/* A timeline that outgrows its budget is thinned in stages, the oldest part first. Ordinary seconds
 * go from stacks to CPU time by name, in ever longer steps, while unusual and marked seconds keep
 * their stacks for several stages more. Routine waits are joined, and stalls stay. Marks go last.
 *
 * Totals stay exact for as long as there are intervals. This makes no system calls. */
#pragma once

#include "libop/model/thin.h"

enum {
	OP_STAGE_RECORDED = 0,
	OP_STAGE_ONLY_MARKS = 6,
	OP_STAGE_GONE = 7,
};

struct op_stage {
	/* The age at which this stage is due. Only the proportions count: all stages come as much
	 * sooner or later as the budget needs. */
	double due_s;
	double size; /* about how much is left, of what stage 1 takes */

	struct op_thinning_limits details[OP_INTEREST_MARKED + 1]; /* by interest */
	bool drops_ids; /* totals and joined waits go by names alone, without threads or stacks */

	uint64_t join_ns;        /* routine waits that begin in one such step are joined */
	uint64_t ns_a_stall;     /* beyond the first few, one is kept for each such time */
	bool keeps_marked_waits; /* all that begin or end in marked time */
};

extern const struct op_stage op_stages[OP_STAGE_GONE + 1];

/* A stretch of one recording's time. */
struct op_stretch {
	uint32_t recording;
	uint64_t start_ns;
	uint64_t end_ns;
};

struct op_stretches {
	struct op_stretch *items;
	size_t count;
	size_t capacity;
};

void op_stretches_release(struct op_stretches *stretches);

/* Brings a settled timeline to a stage. Seconds and waits are judged against the others in it, so
 * it should hold some minutes. Contexts and frames that no row needs any more stay in the session.
 *
 * `marked` is NULL, or says what marks have saved in other parts of the timeline. Ordinary steps
 * there are dropped, since a long step would hide the mark's samples from op_timeline_settle(). */
OP_MUST_CHECK struct op_error *op_timeline_age(struct op_session *session, unsigned stage,
					       const struct op_stretches *marked);

/* The rest is for the files of this folder. */

/* Replaces a context with one that has no process, thread or CPU. */
OP_MUST_CHECK struct op_error *op_context_drop_ids(struct op_session *session, uint32_t *context);

/* In join_waits.c. Joins the routine waits, and appends the stalls, the most striking first. */
OP_MUST_CHECK struct op_error *
op_waits_age(struct op_session *session, const struct op_stage *stage, struct op_stretches *stalls);

/* How much time the intervals cover. */
uint64_t op_timeline_covered_ns(const struct op_timeline *timeline);
