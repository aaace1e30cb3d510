#include "pp/profile/calls/function_table.h"

#include "pp/profile/calls/calls.h"

static const struct op_tally nothing;

static struct op_error *add_counts(struct op_profile *profile,
				   const struct op_function_table_options *options,
				   struct op_function_table *table)
{
	OP_LOCAL(op_ids) chain = { 0 };
	OP_VEC_EACH(count, &profile->counts) {
		const struct op_count_key *at = &count->key;
		const uint32_t column = op_profile_column_of(profile, at->context);
		OP_TRY(op_profile_functions_at(profile, at->image, at->offset, options->inlined,
					       &chain));
		const struct op_row_key key = { chain.items[chain.count - 1],
						op_profile_owner(profile, at->context, at->image),
						OP_NONE };
		uint32_t row = 0;
		OP_TRY(op_rows_add(&table->self, key, column, count->tally, &row));
		if (options->details)
			OP_TRY(op_rows_add(&table->details,
					   (struct op_row_key){ at->offset, OP_NONE, row }, column,
					   count->tally, NULL));
		if (options->inclusive)
			OP_TRY(op_rows_add(&table->totals, key, 0, nothing, NULL));
	}
	return NULL;
}

static struct op_error *add_calls(const struct op_calls *calls, uint32_t column,
				  struct op_tally tally,
				  const struct op_function_table_options *options,
				  struct op_function_table *table)
{
	uint32_t callee = OP_NONE;
	OP_VEC_EACH(call, &calls->path) {
		const struct op_row_key key = { call->function, call->owner, OP_NONE };
		uint32_t row = 0;
		OP_TRY(op_rows_add(&table->self, key, 0, nothing, &row));
		if (options->inclusive) /* a recursive call adds nothing, but keeps the ids equal */
			OP_TRY(op_rows_add(&table->totals, key, column,
					   call->recursive ? nothing : tally, NULL));
		if (options->callgraph && callee != OP_NONE) {
			const struct op_row_key from = { row, OP_NONE, callee };
			const struct op_row_key to = { callee, OP_NONE, row };
			OP_TRY(op_rows_add(&table->callers, from, column, tally, NULL));
			OP_TRY(op_rows_add(&table->callees, to, column, tally, NULL));
		}
		callee = call->caller == OP_NONE ? OP_NONE : row;
	}
	return NULL;
}

/* Folding can take a function off the stacks of its own samples, which would leave its total below
 * its own count. */
static struct op_error *raise_totals_to_self(struct op_function_table *table, size_t columns)
{
	for (uint32_t row = 0; row < table->self.rows.count; row++)
		for (uint32_t column = 0; column < columns; column++) {
			const struct op_tally self = op_rows_tally(&table->self, row, column);
			const struct op_tally total = op_rows_tally(&table->totals, row, column);
			const struct op_tally more = {
				self.samples - OP_MIN(self.samples, total.samples),
				self.period - OP_MIN(self.period, total.period)
			};
			if (more.samples || more.period)
				OP_TRY(op_rows_add(&table->totals, table->self.rows.items[row].key,
						   column, more, NULL));
		}
	return NULL;
}

struct op_error *op_function_table_build(struct op_profile *profile,
					 struct op_function_table_options options,
					 struct op_function_table *table)
{
	OP_TRY(add_counts(profile, &options, table));
	if (options.callgraph || options.inclusive) {
		OP_LOCAL(op_calls) calls = { .exclude_dependent = options.exclude_dependent };
		OP_TRY(op_calls_build(profile, options.inlined, &calls));
		OP_VEC_EACH(stack, &profile->stacks) {
			OP_TRY(op_calls_trace(&calls, stack));
			OP_TRY(add_calls(&calls, op_profile_column_of(profile, stack->key.context),
					 stack->tally, &options, table));
		}
	}
	if (options.inclusive)
		OP_TRY(raise_totals_to_self(table, profile->columns.count));
	const size_t count = table->self.rows.count;
	for (uint32_t row = 0; options.callgraph && row < count; row++)
		OP_TRY(op_rows_add_row(
			&table->callees, (struct op_row_key){ row, OP_ARC_SELF, row },
			(struct op_row_ref){ &table->self, row }, profile->columns.count, NULL));
	OP_TRY(op_children_build(&table->callers, count, &table->callers_of));
	OP_TRY(op_children_build(&table->callees, count, &table->callees_of));
	return op_children_build(&table->details, count, &table->details_of);
}

void op_function_table_release(struct op_function_table *table)
{
	op_rows_release(&table->self);
	op_rows_release(&table->totals);
	op_rows_release(&table->details);
	op_rows_release(&table->callers);
	op_rows_release(&table->callees);
	op_children_release(&table->details_of);
	op_children_release(&table->callers_of);
	op_children_release(&table->callees_of);
}
