/* Counts from branch records. Each record is checked against the code first: a hardware branch
 * stack also records interrupts, a kernel patches its own branches, and one impossible branch makes
 * BOLT discard the whole profile of a function. */
#include "pp/flow/execution.h"

static bool can_branch(const struct op_execution *execution, uint64_t from, uint64_t to)
{
	const struct op_routine *landing = op_execution_routine(execution, to);
	if (landing && !op_listing_at(&landing->listing, to))
		return false;
	if (!execution->decoder || !op_execution_routine(execution, from))
		return true;
	const struct op_instruction *branch = op_execution_instruction(execution, from);
	return branch && op_instruction_branches(branch) &&
	       (!branch->direct || branch->target == to);
}

/* Adds a run to the counts, unless the code shows that it cannot have run straight through. */
static bool add_run(const struct op_execution *execution, struct op_routine *routine,
		    const struct op_branch_count *record, bool ends_anywhere)
{
	const struct op_listing *listing = &routine->listing;
	const struct op_instruction *first = op_listing_at(listing, record->key.to);
	const struct op_instruction *last = op_listing_at(listing, record->key.run_end);
	if (!first || !last || last < first)
		return false;
	for (const struct op_instruction *passed = first; passed < last; passed++)
		if (!op_instruction_goes_on(passed))
			return false;
	if (execution->decoder && !ends_anywhere && !op_instruction_branches(last))
		return false;
	const uint32_t end = op_listing_position(listing, last) + last->delayed;
	for (uint32_t at = op_listing_position(listing, first); at <= end; at++)
		routine->counts[at] += record->count;
	routine->evidence += (double)record->count;
	return true;
}

/* The branch and its run are checked separately: after an interrupt, only the run is true. */
static struct op_error *add_record(struct op_execution *execution, struct op_branch_count record,
				   bool traced)
{
	struct op_branch_count_key *key = &record.key;
	const double count = record.recorded;
	const bool branch_holds = can_branch(execution, key->from, key->to);
	const bool has_origin = branch_holds && op_execution_routine(execution, key->from);
	struct op_routine *landing = op_execution_routine(execution, key->to);
	const bool claims_run = landing && key->run_end != OP_OUTSIDE;
	const bool has_run = claims_run && add_run(execution, landing, &record, traced);
	const bool enters = branch_holds && landing && key->to == landing->key;

	if (!branch_holds || has_run != claims_run)
		execution->contradicted += count;
	if (!has_origin && !has_run && !enters)
		return NULL;
	if (enters)
		landing->entries += record.count;
	if (!has_origin)
		key->from = OP_OUTSIDE;
	if (!has_run)
		key->run_end = OP_OUTSIDE;
	execution->used += count;
	execution->seen_once += count <= 1 ? count : 0;
	return op_branch_counts_add(&execution->branches, record.key, record.count,
				    record.mispredicted);
}

static struct op_error *add_records(struct op_execution *execution,
				    const op_branch_counts *branches, bool traced)
{
	OP_VEC_EACH(record, branches) {
		OP_TRY(op_execution_decode(execution, record->key.from));
		OP_TRY(op_execution_decode(execution, record->key.to));
	}
	OP_VEC_EACH(record, branches)
		OP_TRY(add_record(execution, *record, traced));
	op_execution_sort(execution);
	return NULL;
}

struct op_error *op_execution_count(struct op_execution *execution,
				    const struct op_evidence *evidence)
{
	execution->from_branches = true;
	return add_records(execution, &evidence->branches, evidence->traced);
}

struct op_error *op_execution_recount(struct op_execution *execution,
				      const op_branch_counts *branches)
{
	OP_VEC_EACH(routine, &execution->routines) {
		const size_t places = routine->listing.instructions.count;
		memset(routine->counts, 0, places * sizeof *routine->counts);
		memset(routine->estimated, 0, places * sizeof *routine->estimated);
		routine->entries = 0;
		routine->evidence = 0;
	}
	op_table_release(&execution->branches);
	op_table_release(&execution->edges);
	return add_records(execution, branches, false);
}
