/* Cuts, joins and orders the intervals of a timeline. No sample is thinned here: see thin.h.
 * All but op_timeline_sort() renumber the intervals. A failure changes nothing. */
#pragma once

#include "libop/model/session.h"

/* Orders the entries by interval, step, context, leaf and thread, and sums those that are alike. */
void op_timeline_sort(struct op_timeline *timeline);

/* A part of an interval. It gets the entries of the steps that start in it, so its ends should be
 * those of steps. */
struct op_interval_part {
	uint32_t interval;
	enum op_interest interest;
	uint64_t start_ns;
	uint64_t end_ns;
};

/* Replaces all the intervals with these parts of them, which are not empty and do not overlap
 * within one interval. Entries in no part are dropped. Sorts `parts` by interval and time, after
 * which the new intervals have their positions. */
OP_MUST_CHECK struct op_error *op_timeline_keep(struct op_timeline *timeline,
						struct op_interval_part *parts, size_t count);

/* Raises the interest of every step of a recording that overlaps the time, cutting intervals where
 * it must. Takes time for every entry: for many stretches at once, use op_timeline_keep(). */
OP_MUST_CHECK struct op_error *op_timeline_raise_interest(struct op_session *session,
							  uint32_t recording, uint64_t start_ns,
							  uint64_t end_ns,
							  enum op_interest interest);

/* Makes one of intervals that touch and have the same span, step, thinning and interest. Leaves
 * the intervals in order of span and time, and the entries sorted. */
OP_MUST_CHECK struct op_error *op_timeline_join(struct op_timeline *timeline);

/* Leaves each instant of a recording in at most one interval, each long wait in one row, and each
 * mark once. Where intervals overlap, the less thinned one counts, and then that with the shorter
 * step. But a step is never cut, so one that is only partly covered wins over what covers it:
 * settle a timeline before making its steps longer. */
OP_MUST_CHECK struct op_error *op_timeline_settle(struct op_session *session);
