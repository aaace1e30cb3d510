/* The constants were chosen with testsuite/bench/fdo/accuracy. None of them is critical. */
#include "pp/export/fit.h"

enum {
	/* In instructions. */
	WALK_LENGTH = 8000,
	STRETCH_LENGTH = 1500,
	WALKED_A_MOVE = 10000,
	LEAST_WALKED = 10000000,
	MOST_WALKED = 200000000,

	TRIALS = 8,
	TRIAL_FRACTION = 8, /* a trial walks this much less than the last round */
	SCALING_ROUNDS = 3,
};

/* On where walks start, the records have as much say as this many samples. */
static const double RECORDS_AS_SAMPLES = 200;

/* An instruction keeps this many times its expected samples, and PRIOR_SAMPLES more. */
static const double MOST_OVER_EXPECTED = 4;

/* The samples of a short loop gather on one instruction although none waits. So a block always
 * keeps this many times its expected samples, if it has them. */
static const double LEAST_KEPT = 1.2;

/* Added to both sides of a ratio, so that code too cold to expect a sample has little say. */
static const double PRIOR_SAMPLES = 0.3;

/* Bounds on what one trial does. */
static const double MOST_BLOCK_RATIO = 8;
static const double LEAST_ADJUSTMENT = 0.1;

static const double MOST_OVER_ESTIMATE = 16;

/* A state's block is the instructions that lead up to its branch. */
struct block_tally {
	double visits;
	double walked; /* instructions */
	double samples;
	double even;   /* of those, the ones within each instruction's bound */
	double kept;   /* and the ones that count */
	double excess; /* its samples over those expected, less 1 */
};

struct move_tally {
	double samples; /* of a start from samples */
	double visits;
	double excess; /* the sum, over visits, of that of the stretch around each */
};

struct fitter {
	struct op_odds *odds;
	struct block_tally *blocks; /* by state */
	struct move_tally *moves;
	double walked; /* instructions */
};

static void fitter_release(struct fitter *fitter)
{
	free(fitter->blocks);
	free(fitter->moves);
}

static struct op_error *walk_from(struct fitter *fitter, uint32_t start, uint32_t length)
{
	struct op_markov *chain = &fitter->odds->chain;
	OP_TRY(op_markov_walk(chain, start, length));
	const uint32_t *path = chain->path.items;
	for (size_t first = 0, end = 0; first < chain->path.count;) {
		uint64_t stretch = 0;
		double excess = 0;
		for (; end < chain->path.count && stretch < STRETCH_LENGTH; end++) {
			const uint32_t cost = chain->transitions.items[path[end]].cost;
			const uint32_t state = fitter->odds->moves.items[path[end]].first;
			if (state == OP_NO_STATE)
				continue;
			struct block_tally *block = &fitter->blocks[state];
			block->visits++;
			block->walked += cost;
			stretch += cost;
			excess += block->excess * cost;
		}
		fitter->walked += (double)stretch;
		excess /= (double)OP_MAX(stretch, STRETCH_LENGTH);
		for (; first < end; first++) {
			fitter->moves[path[first]].visits++;
			fitter->moves[path[first]].excess += excess;
		}
	}
	return NULL;
}

static struct op_error *walk(struct fitter *fitter, uint64_t planned)
{
	struct op_odds *odds = fitter->odds;
	OP_TRY(op_markov_index(&odds->chain, odds->states.count));
	for (size_t id = 0; id < odds->moves.count; id++)
		fitter->moves[id].visits = fitter->moves[id].excess = 0;
	for (size_t id = 0; id < odds->states.count; id++)
		fitter->blocks[id].visits = fitter->blocks[id].walked = 0;
	fitter->walked = 0;

	const uint64_t walks = planned / WALK_LENGTH;
	const double sampled = (double)walks * odds->samples / (odds->samples + RECORDS_AS_SAMPLES);
	for (uint64_t i = 0; i < walks; i++)
		OP_TRY(walk_from(fitter, (double)i < sampled ? OP_STATE_SAMPLED : OP_STATE_RECORDED,
				 WALK_LENGTH));

	/* These stand for the walks that would have begun in other binaries, and have some of their
	 * length left. Stepping by a prime spreads that evenly. */
	const double entries = OP_MIN(odds->entries / odds->cost, 1) * (double)planned;
	for (uint64_t i = 0; (double)i < entries && fitter->walked < 2 * (double)planned; i++)
		OP_TRY(walk_from(fitter, OP_STATE_OUTSIDE, (uint32_t)(1 + i * 4943 % WALK_LENGTH)));
	fitter->walked = OP_MAX(fitter->walked, 1);
	return NULL;
}

/* The side of a branch that an estimate leaves out may be the only way out of a loop, which would
 * then hold every walk that enters it. That shows as many more visits than the samples allow. */
static void open_traps(struct fitter *fitter, double unnoticed)
{
	const struct op_odds *odds = fitter->odds;
	struct op_transition *transitions = odds->chain.transitions.items;
	for (size_t id = 0; id < odds->moves.count; id++) {
		const uint32_t escape = odds->states.items[transitions[id].from].escape;
		const double count = fitter->moves[id].visits * odds->cost / fitter->walked;
		if (escape != OP_NONE && escape != id &&
		    count > MOST_OVER_ESTIMATE * (odds->moves.items[id].counted + unnoticed))
			transitions[escape].weight += transitions[id].weight;
	}
}

/* `rate` is in samples an instruction walked. Returns that of the samples which are left. */
static double discount_stalls(struct fitter *fitter, double rate)
{
	const struct op_odds *odds = fitter->odds;
	struct op_transition *starts = odds->chain.transitions.items;
	for (size_t id = 0; id < odds->states.count; id++)
		fitter->blocks[id].samples = fitter->blocks[id].even = 0;
	for (size_t id = 0; id < odds->moves.count; id++) {
		if (starts[id].from != OP_STATE_SAMPLED)
			continue;
		struct block_tally *block = &fitter->blocks[starts[id].to];
		starts[id].weight =
			OP_MIN(fitter->moves[id].samples,
			       MOST_OVER_EXPECTED * block->visits * rate + PRIOR_SAMPLES);
		block->samples += fitter->moves[id].samples;
		block->even += starts[id].weight;
	}
	double left = 0;
	for (size_t id = 0; id < odds->moves.count; id++) {
		if (starts[id].from != OP_STATE_SAMPLED)
			continue;
		struct block_tally *block = &fitter->blocks[starts[id].to];
		block->kept = OP_MAX(block->even,
				     OP_MIN(block->samples, LEAST_KEPT * block->walked * rate));
		starts[id].weight *= block->kept / block->even;
		left += starts[id].weight;
	}
	return left / fitter->walked;
}

static void compare_with_samples(struct fitter *fitter)
{
	double rate = fitter->odds->samples / fitter->walked;
	for (int round = 0; round < SCALING_ROUNDS; round++)
		rate = discount_stalls(fitter, rate);
	for (size_t id = 0; id < fitter->odds->states.count; id++) {
		struct block_tally *block = &fitter->blocks[id];
		const double ratio =
			(block->kept + PRIOR_SAMPLES) / (block->walked * rate + PRIOR_SAMPLES);
		block->excess = OP_MIN(ratio, MOST_BLOCK_RATIO) - 1;
	}
}

static void adjust_odds(struct fitter *fitter)
{
	for (size_t id = 0; id < fitter->odds->moves.count; id++) {
		const struct move_tally *move = &fitter->moves[id];
		struct op_transition *transition = &fitter->odds->chain.transitions.items[id];
		if (move->visits > 0 && transition->from != OP_STATE_SAMPLED)
			transition->weight *=
				OP_MAX(1 + move->excess / move->visits, LEAST_ADJUSTMENT);
	}
}

struct op_error *op_odds_fit(struct op_odds *odds, double unnoticed, double *counts,
			     double *visit_count)
{
	OP_LOCAL(fitter) fitter = { .odds = odds };
	fitter.blocks = calloc(odds->states.count, sizeof *fitter.blocks);
	fitter.moves = calloc(odds->moves.count, sizeof *fitter.moves);
	if (!fitter.blocks || !fitter.moves)
		return op_error_no_memory();
	for (size_t id = 0; id < odds->moves.count; id++)
		fitter.moves[id].samples = odds->chain.transitions.items[id].weight;

	const uint64_t planned = OP_MIN(
		OP_MAX(odds->moves.count * (uint64_t)WALKED_A_MOVE, LEAST_WALKED), MOST_WALKED);
	for (int trial = 0; trial < TRIALS; trial++) {
		OP_TRY(walk(&fitter, planned / TRIAL_FRACTION));
		if (!trial)
			open_traps(&fitter, unnoticed);
		compare_with_samples(&fitter);
		OP_TRY(walk(&fitter, planned / TRIAL_FRACTION));
		adjust_odds(&fitter);
	}
	OP_TRY(walk(&fitter, planned));
	*visit_count = odds->cost / fitter.walked;
	for (size_t id = 0; id < odds->moves.count; id++)
		counts[id] = fitter.moves[id].visits * *visit_count;
	return NULL;
}
