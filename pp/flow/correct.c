/* Correcting the counts of bursts.
 *
 * Bursts are few, and some are cut short. So they are a poor measure of how often each part of a
 * program runs, and they hardly see the code just after anything that ends them. But they measure
 * the odds of each branch well, and the timer's samples are many. So the counts are taken from
 * simulated walks through the code, which start where samples fell, follow those odds, and are
 * never cut short: see fit.h. */
#include <math.h>

#include "pp/flow/fit.h"

/* So that rounding loses little of the smallest counts. */
static const double LEAST_COUNT = 8;

struct correction {
	struct op_odds odds;
	double *counts; /* by move */
	double *totals; /* by state: the counts of its moves */
	op_branch_counts branches;
};

static void correction_release(struct correction *correction)
{
	op_odds_release(&correction->odds);
	free(correction->counts);
	free(correction->totals);
	op_table_release(&correction->branches);
}

/* A move that is too rare for the walks to meet keeps its count. Returns the share of the
 * instructions that are now in other moves than the evidence had them in. */
static double finish_counts(struct correction *correction, double visit_count)
{
	const struct op_odds *odds = &correction->odds;
	const double factor = OP_MAX(LEAST_COUNT / visit_count, 1);
	double gained = 0;
	for (size_t id = 0; id < odds->moves.count; id++) {
		const struct op_transition *transition = &odds->chain.transitions.items[id];
		const struct op_move *move = &odds->moves.items[id];
		const double count =
			OP_MAX(correction->counts[id], OP_MIN(move->counted, visit_count));
		correction->counts[id] = OP_MIN(count * factor, 0x1p52);
		correction->totals[transition->from] += correction->counts[id];
		if (move->first != OP_NO_STATE)
			gained += OP_MAX(count - move->counted, 0) * transition->cost;
	}
	return OP_MIN(gained / odds->cost, 1);
}

/* A taken branch, with a run to each branch after it that is taken in turn. */
static struct op_error *add_branch_counts(struct correction *correction, const struct op_move *move,
					  double count)
{
	const struct op_odds *odds = &correction->odds;
	struct op_branch_count_key key = { move->from, move->to, OP_OUTSIDE };
	uint64_t left = (uint64_t)ceil(count);
	for (uint32_t id = move->first; left && id != OP_NO_STATE;) {
		const struct op_odds_state *state = &odds->states.items[id];
		const bool runs_on =
			state->not_taken != OP_NONE && correction->counts[state->not_taken] > 0;
		const uint32_t next =
			runs_on ? odds->moves.items[state->not_taken].first : OP_NO_STATE;
		const double share = next == OP_NO_STATE ? 0
							 : correction->counts[state->not_taken] /
								   correction->totals[id];
		const uint64_t passing = OP_MIN((uint64_t)round((double)left * share), left);
		key.run_end = state->key.vaddr;
		OP_TRY(op_branch_counts_add(&correction->branches, key, left - passing, 0));
		left = passing;
		id = next;
	}
	return op_branch_counts_add(&correction->branches, key, left, 0);
}

struct op_error *op_execution_correct(struct op_execution *execution,
				      const struct op_evidence *evidence)
{
	OP_LOCAL(correction) correction = { 0 };
	struct op_odds *odds = &correction.odds;
	if (!execution->decoder)
		return NULL;
	OP_TRY(op_odds_build(execution, evidence, odds));
	op_execution_sort(execution);
	if (odds->cost <= 0)
		return NULL;
	correction.counts = calloc(odds->moves.count, sizeof *correction.counts);
	correction.totals = calloc(odds->states.count, sizeof *correction.totals);
	if (!correction.counts || !correction.totals)
		return op_error_no_memory();
	double visit_count = 0;
	OP_TRY(op_odds_fit(odds, execution->unnoticed, correction.counts, &visit_count));
	execution->moved = finish_counts(&correction, visit_count);
	for (size_t id = 0; id < odds->moves.count; id++)
		if (odds->moves.items[id].to != OP_OUTSIDE)
			OP_TRY(add_branch_counts(&correction, &odds->moves.items[id],
						 correction.counts[id]));

	const struct op_gaps gaps = execution->gaps;
	OP_TRY(op_execution_recount(execution, &correction.branches));
	OP_TRY(op_execution_fill_gaps(execution, evidence));
	execution->gaps = gaps;
	return NULL;
}
