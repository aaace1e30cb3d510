/* BOLT's pre-aggregated form, in addresses, where 0 is outside the binary:
 *
 *	B FROM TO COUNT MISPREDICTED	a taken branch
 *	F START END COUNT		a run, after a branch inside the same function
 *	f START END COUNT		a run, after a branch from another
 *	T FROM TO END COUNT		from BOLT 21: a branch and its run; R if it is a return
 *	r START END COUNT		from BOLT 21: a run, after a return from outside
 *
 * BOLT passes over a branch that its own graph lacks, so this form can carry estimated edges.
 */
#include <inttypes.h>

#include "pp/formats/format.h"

enum {
	FIRST_WITH_T_LINES = 21
};

static uint64_t written(uint64_t vaddr)
{
	return vaddr == OP_OUTSIDE ? 0 : vaddr;
}

static void put_branch(uint64_t from, uint64_t to, const struct op_branch_count *taken,
		       struct op_buffer *out)
{
	op_buffer_printf(out, "B %" PRIx64 " %" PRIx64 " %" PRIu64 " %" PRIu64 "\n", written(from),
			 written(to), taken->count, taken->mispredicted);
}

static void put_run(char type, const struct op_branch_count *taken, struct op_buffer *out)
{
	op_buffer_printf(out, "%c %" PRIx64 " %" PRIx64 " %" PRIu64 "\n", type, taken->key.to,
			 taken->key.run_end, taken->count);
}

static bool is_return(const struct op_execution *execution, const struct op_branch_count_key *key)
{
	const struct op_instruction *branch = op_execution_instruction(execution, key->from);
	if (branch)
		return branch->flow == OP_FLOW_RETURN;
	const struct op_routine *routine = op_execution_routine(execution, key->to);
	const struct op_instruction *before =
		routine ? op_listing_holding(&routine->listing, key->to - 1) : NULL;
	return before && before->flow == OP_FLOW_CALL;
}

/* BOLT has no graph of the PLT, and would count a run there as a mismatch with the binary. */
static bool has_run(const struct op_execution *execution, const struct op_branch_count_key *key)
{
	return key->run_end != OP_OUTSIDE && !op_execution_routine(execution, key->to)->symbol->plt;
}

static void put_record(const struct op_conversion *conversion, const struct op_branch_count *taken,
		       struct op_buffer *out)
{
	const struct op_execution *execution = conversion->execution;
	const struct op_branch_count_key *key = &taken->key;
	const bool returns = is_return(execution, key);
	if (!has_run(execution, key)) {
		put_branch(key->from, key->to, taken, out);
	} else if (conversion->settings->bolt_version < FIRST_WITH_T_LINES) {
		const bool within = op_execution_routine(execution, key->from) ==
				    op_execution_routine(execution, key->to);
		put_branch(key->from, key->to, taken, out);
		put_run(within && !returns ? 'F' : 'f', taken, out);
	} else if (returns && key->from == OP_OUTSIDE) {
		put_run('r', taken, out);
	} else {
		op_buffer_printf(out, "%c %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIu64 "\n",
				 returns ? 'R' : 'T', written(key->from), key->to, key->run_end,
				 taken->count);
	}
}

struct op_error *op_format_bolt_preagg(struct op_conversion *conversion, struct op_buffer *out)
{
	const struct op_execution *execution = conversion->execution;
	OP_TRY(op_bolt_prepare(conversion, " -pa"));
	if (!execution->from_branches && execution->estimate != OP_ESTIMATE_FLOW)
		return op_error_suggest(
			op_error_new("there are no branch records, and only --estimate=flow on "
				     "x86-64 or AArch64 estimates branches"),
			"use --format=bolt");
	conversion->kind = "pre-aggregated BOLT profile";
	OP_VEC_EACH(taken, &execution->branches)
		put_record(conversion, taken, out);
	OP_VEC_EACH(edge, &execution->edges) {
		if (edge->key.run_end == OP_OUTSIDE)
			put_branch(edge->key.from, edge->key.to, edge, out);
		else if (has_run(execution, &edge->key))
			put_run('F', edge, out);
	}
	return NULL;
}
