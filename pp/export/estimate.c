/* Counts from samples of addresses, which measure time: a block's samples are its count times what
 * it costs to run once. */
#include <math.h>

#include "pp/export/balance.h"
#include "pp/export/execution.h"

/* The count of code that got one sample an instruction. What rounds to 0 is cold. */
static const double SCALE = 100;

/* In instructions, beyond the instruction itself. */
static const double BLOCK_COST = 1;
static const double CALL_COST = 2;

struct estimator {
	struct op_execution *execution;
	struct op_routine *routine;
	double *samples; /* by position */
	struct op_graph graph;
	struct op_block_load *loads;
	double *flows;
};

static void estimator_release(struct estimator *estimator)
{
	op_graph_release(&estimator->graph);
	free(estimator->samples);
	free(estimator->loads);
	free(estimator->flows);
}

static uint64_t whole(double count)
{
	const double most = 0x1p52;
	return (uint64_t)fmin(count + 0.5, most);
}

static const struct op_instruction *instruction_at(const struct estimator *estimator, uint32_t at)
{
	return &estimator->routine->listing.instructions.items[at];
}

static void weigh_blocks(struct estimator *estimator)
{
	for (size_t id = OP_GRAPH_FIRST_BLOCK; id < estimator->graph.blocks.count; id++) {
		const struct op_block *block = &estimator->graph.blocks.items[id];
		struct op_block_load *load = &estimator->loads[id];
		load->cost = BLOCK_COST;
		for (uint32_t at = block->first; at < block->end; at++) {
			load->samples += estimator->samples[at];
			load->cost += 1;
			if (instruction_at(estimator, at)->flow == OP_FLOW_CALL)
				load->cost += CALL_COST;
		}
		load->count = load->samples / load->cost;
		if (whole(load->samples) == 1)
			estimator->execution->seen_once += load->samples;
	}
}

static struct op_error *add_branch(struct op_execution *execution, uint64_t from, uint64_t to,
				   uint64_t count)
{
	return op_execution_add_trace(
		execution, (struct op_trace){ .key = { from, to, OP_OUTSIDE }, .count = count });
}

static struct op_error *set_counts(struct estimator *estimator)
{
	for (size_t id = OP_GRAPH_FIRST_BLOCK; id < estimator->graph.blocks.count; id++) {
		const struct op_block *block = &estimator->graph.blocks.items[id];
		const struct op_block_load *load = &estimator->loads[id];
		const uint64_t count = OP_MAX(whole(load->count * SCALE), load->samples > 0);
		for (uint32_t at = block->first; at < block->end; at++) {
			const struct op_instruction *call = instruction_at(estimator, at);
			estimator->routine->counts[at] = count;
			if (call->flow == OP_FLOW_CALL && call->direct)
				OP_TRY(add_branch(estimator->execution, call->vaddr, call->target,
						  count));
		}
	}
	estimator->routine->entries = estimator->routine->counts[0];
	return NULL;
}

static uint64_t start_of(const struct estimator *estimator, uint32_t block)
{
	return instruction_at(estimator, estimator->graph.blocks.items[block].first)->vaddr;
}

/* An indirect jump is taken to go to each possible target in the same proportions as the others. */
static struct op_error *add_unknown_jump(struct estimator *estimator, uint64_t from, double flow)
{
	const double share = flow / estimator->loads[OP_GRAPH_UNKNOWN].count;
	for (size_t id = 0; id < estimator->graph.edges.count; id++) {
		const struct op_edge *edge = &estimator->graph.edges.items[id];
		if (edge->from == OP_GRAPH_UNKNOWN && edge->to != OP_GRAPH_OUTSIDE)
			OP_TRY(add_branch(estimator->execution, from, start_of(estimator, edge->to),
					  whole(estimator->flows[id] * share * SCALE)));
	}
	return NULL;
}

static struct op_error *add_edge(struct estimator *estimator, const struct op_edge *edge,
				 double flow)
{
	struct op_execution *execution = estimator->execution;
	const uint64_t count = whole(flow * SCALE);
	if (edge->from == OP_GRAPH_OUTSIDE && edge->to == OP_GRAPH_FIRST_BLOCK)
		estimator->routine->entries = count;
	if (edge->from < OP_GRAPH_FIRST_BLOCK || !count)
		return NULL;

	const struct op_instruction *last =
		instruction_at(estimator, estimator->graph.blocks.items[edge->from].exit);
	if (edge->to == OP_GRAPH_UNKNOWN)
		return add_unknown_jump(estimator, last->vaddr, flow);
	if (edge->to == OP_GRAPH_OUTSIDE)
		return edge->taken && last->direct
			       ? add_branch(execution, last->vaddr, last->target, count)
			       : NULL;
	const uint64_t to = start_of(estimator, edge->to);
	if (edge->taken)
		return add_branch(execution, last->vaddr, to, count);
	return op_execution_add_trace(
		execution,
		(struct op_trace){ .key = { last->vaddr, last->vaddr, to }, .count = count });
}

static struct op_error *estimate_routine(struct estimator *estimator)
{
	struct op_routine *routine = estimator->routine;
	const struct op_graph *graph = &estimator->graph;
	const enum op_estimate estimate = estimator->execution->estimate;
	OP_TRY(op_graph_build(estimator->execution->binary, &routine->listing, &estimator->graph));
	estimator->loads = calloc(graph->blocks.count, sizeof *estimator->loads);
	estimator->flows = calloc(graph->edges.count + 1, sizeof *estimator->flows);
	if (!estimator->loads || !estimator->flows)
		return op_error_no_memory();
	weigh_blocks(estimator);

	if (estimate == OP_ESTIMATE_MAXIMUM || estimate == OP_ESTIMATE_SUM) {
		for (size_t at = 0; at < routine->listing.instructions.count; at++)
			routine->counts[at] = whole(estimator->samples[at]);
		routine->entries = routine->counts[0];
		return NULL;
	}
	if (estimate == OP_ESTIMATE_FLOW)
		OP_TRY(op_graph_balance(graph, estimator->loads, estimator->flows));
	OP_TRY(set_counts(estimator));
	for (size_t id = 0; estimate == OP_ESTIMATE_FLOW && id < graph->edges.count; id++)
		OP_TRY(add_edge(estimator, &graph->edges.items[id], estimator->flows[id]));
	return NULL;
}

static struct op_error *sample_routine(struct op_execution *execution, struct op_routine *routine,
				       const struct op_evidence *evidence)
{
	OP_LOCAL(estimator) estimator = { .execution = execution, .routine = routine };
	const struct op_listing *listing = &routine->listing;
	estimator.samples = calloc(listing->instructions.count + 1, sizeof *estimator.samples);
	if (!estimator.samples)
		return op_error_no_memory();
	OP_VEC_EACH(instruction, &listing->instructions) {
		const struct op_hit *hit = op_table_find(&evidence->hits, &instruction->vaddr);
		if (!hit || instruction->flow == OP_FLOW_DATA)
			continue;
		estimator.samples[op_listing_position(listing, instruction)] = hit->weight;
		routine->evidence += hit->weight;
	}
	execution->used += routine->evidence;
	return routine->evidence > 0 ? estimate_routine(&estimator) : NULL;
}

struct op_error *op_execution_estimate(struct op_execution *execution,
				       const struct op_evidence *evidence,
				       enum op_estimate estimate)
{
	execution->estimate = estimate;
	OP_VEC_EACH(hit, &evidence->hits)
		OP_TRY(op_execution_decode(execution, hit->key));
	op_execution_sort(execution);
	OP_VEC_EACH(routine, &execution->routines)
		OP_TRY(sample_routine(execution, routine, evidence));
	op_execution_sort(execution);
	return NULL;
}
