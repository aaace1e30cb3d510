/* Two steps take turns. One scales a block's edges toward what its samples say; it works on
 * ratios, so that the blocks of a path agree on a geometric mean, which an outlier hardly moves.
 * The other is Osborne's balancing of a matrix: it scales a block's ways in against its ways out
 * until they are equal. No flow ever becomes 0 or negative, and the work is linear in the edges. */
#include "pp/flow/balance.h"

#include <math.h>

enum {
	ROUNDS = 30,
	BALANCING_SWEEPS = 2
};

/* Added to both sides of a ratio, so that a block too cold to expect a sample changes nothing. */
static const double PRIOR_SAMPLES = 1;

/* What every block starts with beyond its samples, since a flow of 0 could never grow. */
static const double SEED_SAMPLES = 0.1;

/* The samples of a block that costs less than this count for less, in proportion. */
static const double FULL_WEIGHT_COST = 12;

static const double LEAST_FLOW = 1e-12;

/* Each node's edges, as lists threaded through `next`. An edge's two ends are 2n and 2n + 1. */
struct network {
	const struct op_graph *graph;
	double *flows;
	uint32_t *first;
	uint32_t *next;
};

#define NO_END UINT32_MAX

struct sums {
	double in;
	double out;
	double self_loop;
};

static struct sums sums_at(const struct network *network, uint32_t node)
{
	struct sums sums = { 0 };
	for (uint32_t end = network->first[node]; end != NO_END; end = network->next[end]) {
		const struct op_edge *edge = &network->graph->edges.items[end / 2];
		const double flow = network->flows[end / 2];
		if (edge->from == edge->to)
			sums.self_loop += flow;
		else if (end % 2)
			sums.in += flow;
		else
			sums.out += flow;
	}
	return sums;
}

static double count_of(struct sums sums)
{
	return sqrt(sums.in * sums.out) + sums.self_loop;
}

/* Makes the flows into and out of a node equal. With a load, also scales them toward its samples.
 */
static void adjust_node(struct network *network, uint32_t node, const struct op_block_load *load)
{
	const struct sums sums = sums_at(network, node);
	const double imbalance = sums.in > 0 && sums.out > 0 ? sqrt(sums.out / sums.in) : 1;
	double growth = 1;
	if (load && load->cost > 0) {
		const double expected = load->cost * count_of(sums);
		growth = pow((load->samples + PRIOR_SAMPLES) / (expected + PRIOR_SAMPLES),
			     fmin(load->cost / FULL_WEIGHT_COST, 1) / 2);
	}
	for (uint32_t end = network->first[node]; end != NO_END; end = network->next[end]) {
		const struct op_edge *edge = &network->graph->edges.items[end / 2];
		double factor = growth;
		if (edge->from != edge->to)
			factor *= end % 2 ? imbalance : 1 / imbalance;
		network->flows[end / 2] = fmax(network->flows[end / 2] * factor, LEAST_FLOW);
	}
}

static void sweep(struct network *network, const struct op_block_load *loads, bool backward)
{
	const uint32_t count = (uint32_t)network->graph->blocks.count;
	for (uint32_t step = 0; step < count; step++) {
		const uint32_t node = backward ? count - 1 - step : step;
		adjust_node(network, node, loads ? &loads[node] : NULL);
	}
}

static double first_guess(const struct op_block_load *load)
{
	return load->cost > 0 ? (load->samples + SEED_SAMPLES) / load->cost : HUGE_VAL;
}

static void link_end(struct network *network, uint32_t node, uint32_t end)
{
	network->next[end] = network->first[node];
	network->first[node] = end;
}

struct op_error *op_graph_balance(const struct op_graph *graph, struct op_block_load *loads,
				  double *flows)
{
	OP_AUTO_FREE uint32_t *first = calloc(graph->blocks.count, sizeof *first);
	OP_AUTO_FREE uint32_t *next = calloc(2 * graph->edges.count + 1, sizeof *next);
	if (!first || !next)
		return op_error_no_memory();
	memset(first, 0xff, graph->blocks.count * sizeof *first);
	struct network network = { graph, flows, first, next };

	for (uint32_t id = 0; id < graph->edges.count; id++) {
		const struct op_edge *edge = &graph->edges.items[id];
		link_end(&network, edge->from, 2 * id);
		if (edge->from != edge->to)
			link_end(&network, edge->to, 2 * id + 1);
		const double guess =
			fmin(first_guess(&loads[edge->from]), first_guess(&loads[edge->to]));
		flows[id] = guess < HUGE_VAL ? guess : LEAST_FLOW;
	}

	for (int round = 0; round < ROUNDS; round++) {
		sweep(&network, loads, round % 2);
		for (int i = 1; i <= BALANCING_SWEEPS; i++)
			sweep(&network, NULL, (round + i) % 2);
	}
	for (uint32_t node = 0; node < graph->blocks.count; node++)
		loads[node].count = count_of(sums_at(&network, node));
	return NULL;
}
