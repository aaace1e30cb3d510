/* Correcting the counts of bursts.
 *
 * Bursts are few, and some are cut short. So they are a poor measure of how often each part of a
 * program runs, and they hardly see the code just after anything that ends them. But they measure
 * the odds of each branch well, and the timer's samples are many. So the counts are taken from
 * simulated walks through the code, which start where samples fell, follow those odds, and are
 * never cut short: see fit.c. */
#include <math.h>

#include "pp/flow/odds.h"

/* So that rounding loses little of the smallest counts. */
static const double LEAST_COUNT = 8;

/* A move that is too rare for the walks to meet keeps its count. Returns the share of the
 * instructions that are now in other moves than the evidence had them in. */
static double finish_counts(struct op_odds *odds, double visit_count)
{
	const double factor = OP_MAX(LEAST_COUNT / visit_count, 1);
	double gained = 0;
	for (size_t id = 0; id < odds->moves.count; id++) {
		const struct op_transition *transition = &odds->chain.transitions.items[id];
		struct op_move *move = &odds->moves.items[id];
		const double count = OP_MAX(move->count, OP_MIN(move->counted, visit_count));
		move->count = OP_MIN(count * factor, 0x1p52);
		odds->states.items[transition->from].total += move->count;
		if (move->first != OP_NO_STATE)
			gained += OP_MAX(count - move->counted, 0) * transition->cost;
	}
	return OP_MIN(gained / odds->cost, 1);
}

/* A taken branch, with a run to each branch after it that is taken in turn. */
static struct op_error *add_branch_counts(const struct op_odds *odds, const struct op_move *move,
					  op_branch_counts *branches)
{
	struct op_branch_count_key key = { move->from, move->to, OP_OUTSIDE };
	uint64_t left = (uint64_t)ceil(move->count);
	for (uint32_t id = move->first; left && id != OP_NO_STATE;) {
		const struct op_odds_state *state = &odds->states.items[id];
		const struct op_move *on =
			state->not_taken == OP_NONE ? NULL : &odds->moves.items[state->not_taken];
		const uint32_t next = on && on->count > 0 ? on->first : OP_NO_STATE;
		const double share = next == OP_NO_STATE ? 0 : on->count / state->total;
		const uint64_t passing = OP_MIN((uint64_t)round((double)left * share), left);
		key.run_end = state->key.vaddr;
		OP_TRY(op_branch_counts_add(branches, key, left - passing, 0));
		left = passing;
		id = next;
	}
	return op_branch_counts_add(branches, key, left, 0);
}

struct op_error *op_execution_correct(struct op_execution *execution,
				      const struct op_evidence *evidence)
{
	if (!execution->decoder)
		return NULL;
	OP_LOCAL(op_odds) odds = { 0 };
	OP_TRY(op_odds_build(execution, evidence, &odds));
	op_execution_sort(execution);
	if (odds.cost <= 0)
		return NULL;
	double visit_count = 0;
	OP_TRY(op_odds_fit(&odds, execution->unnoticed, &visit_count));
	execution->moved = finish_counts(&odds, visit_count);
	__attribute__((cleanup(op_table_drop))) op_branch_counts branches = { 0 };
	OP_VEC_EACH(move, &odds.moves)
		if (move->to != OP_OUTSIDE)
			OP_TRY(add_branch_counts(&odds, move, &branches));

	const struct op_gaps gaps = execution->gaps;
	OP_TRY(op_execution_recount(execution, &branches));
	OP_TRY(op_execution_fill_gaps(execution, evidence));
	execution->gaps = gaps;
	return NULL;
}
