/* Fitting a binary's odds to its samples.
 *
 * Walks start where samples fell. Each is cut into stretches of many blocks, and a stretch's
 * samples are compared with those that the walks would give it. The odds of the ways into it grow
 * or shrink by that ratio, and the walks are made again. So the samples decide between the parts of
 * a program, and the records decide within them, and wherever they are many.
 *
 * Samples measure time, and an instruction that waits for memory can take a hundred times that of
 * its neighbours. Each instruction's samples count only up to a few times the expected.
 *
 * The constants were chosen with testsuite/bench/fdo/accuracy. None of them is critical. */
#include "pp/flow/odds.h"

#include <math.h>

enum {
	/* In instructions. */
	WALK_LENGTH = 8000,
	STRETCH_LENGTH = 400,
	WALKED_A_MOVE = 4000,
	LEAST_WALKED = 20000000,
	MOST_WALKED = 80000000,

	TRIALS = 12,
	TRIAL_FRACTION = 16, /* a trial walks this much less than the last round */
	SCALING_ROUNDS = 3,
};

/* On where walks start, the records weigh as much as this many samples. */
static const double RECORDS_AS_SAMPLES = 200;

/* An instruction keeps this many times its expected samples, and PRIOR_SAMPLES more. */
static const double MOST_OVER_EXPECTED = 4;

/* The samples of a short loop gather on one instruction although none waits. So a block always
 * keeps this many times its expected samples, if it has them other than after an access to
 * memory. */
static const double LEAST_KEPT = 1.2;

/* Without this bound, a loop with all its samples after one access would shrink at every trial. */
static const double MOST_SLOWDOWN = 32;

/* Added to both sides of a ratio, so that code too cold to expect a sample changes little. */
static const double PRIOR_SAMPLES = 0.3;

/* The samples measure time, so however many they are, they say no more of how often a branch goes
 * one way than this many records of it do. */
static const double SAMPLES_AS_RECORDS = 100;

/* A stretch holds code before a branch as well as after it, so it shows only half of the error. */
static const double GAIN = 2;

/* Bounds on what one trial does. */
static const double MOST_BLOCK_RATIO = 8;
static const double LEAST_ADJUSTMENT = 0.1;

static const double MOST_OVER_ESTIMATE = 16;

/* A state's block is the instructions that lead up to its branch. */
struct block_tally {
	double visits;
	double walked;             /* instructions */
	double samples;            /* without those that a wait for memory explains */
	double even;               /* of those, the ones within each instruction's bound */
	double kept;               /* and the ones that count */
	double excess;             /* its samples over those expected, less 1 */
	double exits, exit_excess; /* the sums of `visits` and `excess` over its state's moves */
};

struct move_tally {
	double samples; /* of a start from samples */
	double visits;
	double excess; /* the sum, over visits, of that of the stretch around each */
	double shift;  /* the logarithm of the factor by which its weight has been adjusted */
};

struct fitter {
	struct op_odds *odds;
	struct block_tally *blocks; /* by state */
	struct move_tally *moves;
	double walked; /* instructions */
};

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

/* An estimate may leave out the side of a branch that is a loop's only exit, and every walk that
 * enters the loop then stays in it. That shows as many more visits than the samples allow, and such
 * a branch gets a way out. */
static void open_endless_loops(struct fitter *fitter, double unnoticed)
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
		const double samples = fitter->moves[id].samples;
		const bool may_wait = odds->moves.items[id].follows_access;
		const double bound = MOST_OVER_EXPECTED * block->visits * rate + PRIOR_SAMPLES;
		starts[id].weight =
			OP_MAX(OP_MIN(samples, bound), may_wait ? samples / MOST_SLOWDOWN : 0);
		block->samples += may_wait ? starts[id].weight : samples;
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

static double mean_ratio(double excess, double visits)
{
	return OP_MAX(1 + excess / visits, LEAST_ADJUSTMENT);
}

/* Each move is compared with the others from its state. Its records pull it back towards the odds
 * that they gave it, the harder the more they are. */
static void adjust_odds(struct fitter *fitter)
{
	const struct op_odds *odds = fitter->odds;
	struct op_transition *transitions = odds->chain.transitions.items;
	for (size_t id = 0; id < odds->states.count; id++)
		fitter->blocks[id].exits = fitter->blocks[id].exit_excess = 0;
	for (size_t id = 0; id < odds->moves.count; id++) {
		fitter->blocks[transitions[id].from].exits += fitter->moves[id].visits;
		fitter->blocks[transitions[id].from].exit_excess += fitter->moves[id].excess;
	}
	for (size_t id = 0; id < odds->moves.count; id++) {
		struct move_tally *move = &fitter->moves[id];
		const struct block_tally *from = &fitter->blocks[transitions[id].from];
		if (move->visits <= 0 || transitions[id].from == OP_STATE_SAMPLED)
			continue;
		const double ratio = mean_ratio(move->excess, move->visits) /
				     mean_ratio(from->exit_excess, from->exits);
		const double records = odds->moves.items[id].records;
		const double gain = odds->moves.items[id].of_branch ? GAIN : 1;
		const double shift =
			(move->shift + gain * log(ratio)) / (1 + records / SAMPLES_AS_RECORDS);
		transitions[id].weight *= exp(shift - move->shift);
		move->shift = shift;
	}
}

struct op_error *op_odds_fit(struct op_odds *odds, double unnoticed, double *visit_count)
{
	OP_AUTO_FREE struct block_tally *blocks = calloc(odds->states.count, sizeof *blocks);
	OP_AUTO_FREE struct move_tally *moves = calloc(odds->moves.count, sizeof *moves);
	if (!blocks || !moves)
		return op_error_no_memory();
	struct fitter fitter = { .odds = odds, .blocks = blocks, .moves = moves };
	for (size_t id = 0; id < odds->moves.count; id++)
		fitter.moves[id].samples = odds->chain.transitions.items[id].weight;

	const uint64_t planned = OP_MIN(
		OP_MAX(odds->moves.count * (uint64_t)WALKED_A_MOVE, LEAST_WALKED), MOST_WALKED);
	for (int trial = 0; trial < TRIALS; trial++) {
		OP_TRY(walk(&fitter, planned / TRIAL_FRACTION));
		if (!trial)
			open_endless_loops(&fitter, unnoticed);
		compare_with_samples(&fitter);
		OP_TRY(walk(&fitter, planned / TRIAL_FRACTION));
		adjust_odds(&fitter);
	}
	OP_TRY(walk(&fitter, planned));
	*visit_count = odds->cost / fitter.walked;
	for (size_t id = 0; id < odds->moves.count; id++)
		odds->moves.items[id].count = fitter.moves[id].visits * *visit_count;
	return NULL;
}
