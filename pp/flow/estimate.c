/* Counts from samples of addresses, which measure time: a block's samples are its count times what
 * it costs to run once. Beside branch records, only the blocks that those miss are estimated. */
#include <math.h>

#include "pp/flow/balance.h"
#include "pp/flow/execution.h"

/* The count of code that got one sample an instruction. What rounds to 0 is cold. */
static const double SCALE = 100;

/* In instructions, beyond the instruction itself. */
static const double BLOCK_COST = 1;
static const double CALL_COST = 2;

/* In samples an instruction. Balancing gives every block some flow; in a function that has records,
 * a block with neither a record nor a sample stays cold unless it gets this much. */
static const double LEAST_AGAINST_RECORDS = 0.03;

struct estimator {
	struct op_execution *execution;
	struct op_routine *routine;
	double scale;
	struct op_hit *hits; /* by position */
	struct op_graph graph;
	struct op_block_load *loads;
	double *flows;
	bool *filled; /* by block: its count is the estimate */
};

static void estimator_release(struct estimator *estimator)
{
	op_graph_release(&estimator->graph);
	free(estimator->hits);
	free(estimator->loads);
	free(estimator->flows);
	free(estimator->filled);
}

static uint64_t whole(double count)
{
	return (uint64_t)fmin(count + 0.5, 0x1p52);
}

static const struct op_instruction *instruction_at(const struct estimator *estimator, uint32_t at)
{
	return &estimator->routine->listing.instructions.items[at];
}

static double cost_of(const struct op_instruction *instruction)
{
	return instruction->flow == OP_FLOW_CALL ? 1 + CALL_COST : 1;
}

static bool has_record(const struct estimator *estimator, const struct op_block *block)
{
	for (uint32_t at = block->first; at < block->end; at++)
		if (estimator->routine->counts[at])
			return true;
	return false;
}

/* Sets each block's samples and cost, and says whether there is anything to estimate. */
static bool weigh_blocks(struct estimator *estimator)
{
	struct op_execution *execution = estimator->execution;
	double samples = 0;
	double alone = 0;
	for (size_t id = OP_GRAPH_FIRST_BLOCK; id < estimator->graph.blocks.count; id++) {
		const struct op_block *block = &estimator->graph.blocks.items[id];
		struct op_block_load *load = &estimator->loads[id];
		uint64_t hits = 0;
		load->cost = BLOCK_COST;
		for (uint32_t at = block->first; at < block->end; at++) {
			const struct op_hit *hit = &estimator->hits[at];
			load->samples += hit->weight;
			load->cost += cost_of(instruction_at(estimator, at));
			hits += hit->weight > 0 ? hit->samples : 0;
		}
		load->count = load->samples / load->cost;
		if (has_record(estimator, block))
			continue;
		samples += load->samples;
		alone += hits == 1 ? load->samples : 0;
	}
	estimator->routine->evidence += samples;
	if (execution->from_branches) {
		execution->gaps.filled += samples;
		execution->gaps.alone += alone;
		execution->gaps.routines += samples > 0;
	} else {
		execution->used += samples;
		execution->seen_once += alone;
	}
	return samples > 0;
}

/* A burst starts with a branch, so one can be recorded although its block is not. */
static struct op_error *add_branch(struct op_execution *execution, uint64_t from, uint64_t to,
				   uint64_t count)
{
	if (op_execution_has_branch(execution, from, to))
		return NULL;
	return op_branch_counts_add(&execution->edges,
				    (struct op_branch_count_key){ from, to, OP_OUTSIDE }, count, 0);
}

static struct op_error *set_counts(struct estimator *estimator, double least)
{
	struct op_routine *routine = estimator->routine;
	for (size_t id = OP_GRAPH_FIRST_BLOCK; id < estimator->graph.blocks.count; id++) {
		const struct op_block *block = &estimator->graph.blocks.items[id];
		const struct op_block_load *load = &estimator->loads[id];
		const bool sampled = load->samples > 0;
		if (has_record(estimator, block) || (!sampled && load->count < least))
			continue;
		estimator->filled[id] = true;
		const uint64_t count = OP_MAX(whole(load->count * estimator->scale), sampled);
		for (uint32_t at = block->first; at < block->end; at++) {
			const struct op_instruction *call = instruction_at(estimator, at);
			routine->counts[at] = count;
			routine->estimated[at] = true;
			if (call->flow == OP_FLOW_CALL && call->direct)
				OP_TRY(add_branch(estimator->execution, call->vaddr, call->target,
						  count));
		}
	}
	if (routine->estimated[0])
		routine->entries = routine->counts[0];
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
					  whole(estimator->flows[id] * share * estimator->scale)));
	}
	return NULL;
}

static bool stays_cold(const struct estimator *estimator, uint32_t id)
{
	return id >= OP_GRAPH_FIRST_BLOCK && !estimator->filled[id] &&
	       !has_record(estimator, &estimator->graph.blocks.items[id]);
}

static struct op_error *add_edge(struct estimator *estimator, const struct op_edge *edge,
				 double flow)
{
	struct op_execution *execution = estimator->execution;
	if ((!estimator->filled[edge->from] && !estimator->filled[edge->to]) ||
	    stays_cold(estimator, edge->from) || stays_cold(estimator, edge->to))
		return NULL;
	const uint64_t count = whole(flow * estimator->scale);
	if (edge->from == OP_GRAPH_OUTSIDE && edge->to == OP_GRAPH_FIRST_BLOCK)
		estimator->routine->entries = count;
	if (edge->from < OP_GRAPH_FIRST_BLOCK || !count)
		return NULL;

	const struct op_instruction *last =
		instruction_at(estimator, estimator->graph.blocks.items[edge->from].exit);
	/* Among branch records, one wrong guess would make BOLT drop the whole function. */
	if (edge->to == OP_GRAPH_UNKNOWN)
		return execution->from_branches ? NULL
						: add_unknown_jump(estimator, last->vaddr, flow);
	if (edge->to == OP_GRAPH_OUTSIDE)
		return edge->taken && last->direct
			       ? add_branch(execution, last->vaddr, last->target, count)
			       : NULL;
	const uint64_t to = start_of(estimator, edge->to);
	if (edge->taken)
		return add_branch(execution, last->vaddr, to, count);
	return op_branch_counts_add(&execution->edges,
				    (struct op_branch_count_key){ OP_OUTSIDE, last->vaddr, to },
				    count, 0);
}

static struct op_error *estimate_routine(struct estimator *estimator)
{
	struct op_routine *routine = estimator->routine;
	const struct op_graph *graph = &estimator->graph;
	const enum op_estimate estimate = estimator->execution->estimate;
	OP_TRY(op_graph_build(&routine->listing, &estimator->graph));
	estimator->loads = calloc(graph->blocks.count, sizeof *estimator->loads);
	estimator->flows = calloc(graph->edges.count + 1, sizeof *estimator->flows);
	estimator->filled = calloc(graph->blocks.count, sizeof *estimator->filled);
	if (!estimator->loads || !estimator->flows || !estimator->filled)
		return op_error_no_memory();
	const bool has_records = routine->evidence > 0;
	if (!weigh_blocks(estimator))
		return NULL;

	if (estimate == OP_ESTIMATE_MAXIMUM || estimate == OP_ESTIMATE_SUM) {
		for (size_t at = 0; at < routine->listing.instructions.count; at++)
			routine->counts[at] = whole(estimator->hits[at].weight);
		routine->entries = routine->counts[0];
		return NULL;
	}
	if (estimate == OP_ESTIMATE_FLOW)
		OP_TRY(op_graph_balance(graph, estimator->loads, estimator->flows));
	OP_TRY(set_counts(estimator, has_records ? LEAST_AGAINST_RECORDS : 0));
	for (size_t id = 0; estimate == OP_ESTIMATE_FLOW && id < graph->edges.count; id++)
		OP_TRY(add_edge(estimator, &graph->edges.items[id], estimator->flows[id]));
	return NULL;
}

static struct op_error *sample_routine(struct op_execution *execution, struct op_routine *routine,
				       const struct op_evidence *evidence, double scale)
{
	OP_LOCAL(estimator) estimator = { .execution = execution,
					  .routine = routine,
					  .scale = scale };
	const struct op_listing *listing = &routine->listing;
	estimator.hits = calloc(listing->instructions.count + 1, sizeof *estimator.hits);
	if (!estimator.hits)
		return op_error_no_memory();
	bool unexplained = false;
	OP_VEC_EACH(instruction, &listing->instructions) {
		const struct op_hit *hit = op_table_find(&evidence->hits, &instruction->vaddr);
		if (!hit || instruction->flow == OP_FLOW_DATA)
			continue;
		const uint32_t at = op_listing_position(listing, instruction);
		estimator.hits[at] = *hit;
		unexplained |= !routine->counts[at];
	}
	return unexplained ? estimate_routine(&estimator) : NULL;
}

/* An estimate knows no indirect calls, so entries that no direct one explains come from outside. */
static struct op_error *add_other_entries(struct op_execution *execution)
{
	OP_AUTO_FREE uint64_t *called = calloc(execution->routines.count + 1, sizeof *called);
	if (!called)
		return op_error_no_memory();
	OP_VEC_EACH(edge, &execution->edges) {
		const struct op_routine *callee =
			op_table_find(&execution->routines, &edge->key.to);
		if (callee && edge->key.run_end == OP_OUTSIDE)
			called[op_table_id(&execution->routines, callee)] += edge->count;
	}
	OP_VEC_EACH(routine, &execution->routines) {
		const uint64_t known = called[op_table_id(&execution->routines, routine)];
		const uint64_t entries = OP_MAX(routine->entries, 1);
		if (routine->estimated[0] && entries > known)
			OP_TRY(add_branch(execution, OP_OUTSIDE, routine->key, entries - known));
	}
	return NULL;
}

static struct op_error *sample_routines(struct op_execution *execution,
					const struct op_evidence *evidence, double scale)
{
	OP_VEC_EACH(hit, &evidence->hits)
		OP_TRY(op_execution_decode(execution, hit->key));
	op_execution_sort(execution);
	OP_VEC_EACH(routine, &execution->routines)
		if (!execution->from_branches || !routine->symbol->plt)
			OP_TRY(sample_routine(execution, routine, evidence, scale));
	OP_TRY(add_other_entries(execution));
	op_execution_sort(execution);
	return NULL;
}

struct op_error *op_execution_estimate(struct op_execution *execution,
				       const struct op_evidence *evidence,
				       enum op_estimate estimate, double scale)
{
	execution->estimate = estimate;
	return sample_routines(execution, evidence, scale > 0 ? scale : SCALE);
}

static void multiply_records(struct op_execution *execution, uint64_t factor)
{
	OP_VEC_EACH(record, &execution->branches) {
		record->count *= factor;
		record->mispredicted *= factor;
	}
	OP_VEC_EACH(routine, &execution->routines) {
		routine->entries *= factor;
		for (size_t at = 0; at < routine->listing.instructions.count; at++)
			routine->counts[at] *= factor;
	}
}

static double cost_recorded(const struct op_execution *execution)
{
	double sum = 0;
	OP_VEC_EACH(routine, &execution->routines) {
		OP_VEC_EACH(instruction, &routine->listing.instructions) {
			const uint32_t at = op_listing_position(&routine->listing, instruction);
			const bool leaves = instruction->flow == OP_FLOW_JUMP ||
					    instruction->flow == OP_FLOW_RETURN;
			sum += (double)routine->counts[at] *
			       (cost_of(instruction) + (leaves ? BLOCK_COST : 0));
		}
	}
	return sum;
}

/* The code that has both records and samples says how many recorded instructions a sample is worth.
 */
struct op_error *op_execution_fill_gaps(struct op_execution *execution,
					const struct op_evidence *evidence)
{
	double covered = 0;
	double missed = 0;
	OP_VEC_EACH(hit, &evidence->hits) {
		const struct op_symbol *symbol = op_binary_symbol_at(execution->binary, hit->key);
		if (!symbol || symbol->plt)
			continue;
		const struct op_routine *routine = op_execution_routine(execution, hit->key);
		const struct op_instruction *at = op_execution_instruction(execution, hit->key);
		if (at && routine->counts[op_listing_position(&routine->listing, at)])
			covered += hit->weight;
		else
			missed += hit->weight;
	}
	execution->gaps.samples = covered + missed;
	if (missed <= 0)
		return NULL;

	const double worth = covered >= 1 ? cost_recorded(execution) / covered : SCALE;
	const double factor = ceil(SCALE / worth);
	multiply_records(execution, whole(factor));
	execution->unnoticed = LEAST_AGAINST_RECORDS * worth * factor;
	execution->estimate = execution->decoder ? OP_ESTIMATE_FLOW : OP_ESTIMATE_BLOCK;
	return sample_routines(execution, evidence, worth * factor);
}
