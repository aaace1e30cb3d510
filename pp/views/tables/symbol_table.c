#include "pp/views/tables/symbol_table.h"

#include "pp/profile/calls/calls.h"

static const struct op_tally nothing;

static struct op_error *add_counts(const struct op_report_options *options,
				   struct op_symbol_table *table)
{
	struct op_profile *profile = table->profile;
	OP_LOCAL(op_function_ids) chain = { 0 };
	OP_VEC_EACH(count, &profile->session.counts) {
		const struct op_count_key *at = &count->key;
		const uint32_t column = profile->context_columns[at->context];
		OP_TRY(op_profile_functions_at(profile, at->image, at->offset,
					       options->has[OP_OPTION_INLINE], &chain));
		const struct op_row_key key = { chain.items[chain.count - 1],
						op_profile_owner(profile, at->context, at->image),
						OP_NONE };
		uint32_t row = 0;
		OP_TRY(op_rows_add(&table->self, key, column, count->tally, &row));
		if (options->has[OP_OPTION_DETAILS])
			OP_TRY(op_rows_add(&table->details,
					   (struct op_row_key){ at->offset, OP_NONE, row }, column,
					   count->tally, NULL));
		if (options->has[OP_OPTION_INCLUSIVE])
			OP_TRY(op_rows_add(&table->totals, key, 0, nothing, NULL));
	}
	return NULL;
}

static struct op_error *add_arc(struct op_symbol_table *table, uint32_t caller, uint32_t callee,
				uint32_t column, struct op_tally tally)
{
	OP_TRY(op_rows_add(&table->callers, (struct op_row_key){ caller, OP_NONE, callee }, column,
			   tally, NULL));
	return op_rows_add(&table->callees, (struct op_row_key){ callee, OP_NONE, caller }, column,
			   tally, NULL);
}

/* By row: the last stack that added to its total, so that recursion counts once. */
typedef OP_VEC(const struct op_stack *) stamps;

static struct op_error *add_stack(const struct op_report_options *options,
				  const struct op_calls *calls, const struct op_stack *stack,
				  stamps *counted, struct op_symbol_table *table)
{
	const struct op_profile *profile = table->profile;
	const uint32_t column = profile->context_columns[stack->key.context];
	uint32_t callee = OP_NONE;
	for (uint32_t at = op_calls_leaf(calls, stack); at != OP_NONE;
	     at = calls->nodes.items[at].key.parent) {
		const uint32_t function = calls->nodes.items[at].key.function;
		const uint32_t image = op_profile_function(profile, function)->key.image;
		const struct op_row_key key = {
			function, op_profile_owner(profile, stack->key.context, image), OP_NONE
		};
		if (options->request.exclude_dependent && key.owner != image) {
			callee = OP_NONE;
			continue;
		}
		uint32_t row = 0;
		OP_TRY(op_rows_add(&table->self, key, 0, nothing, &row));
		while (counted->count <= row)
			OP_TRY(op_vec_push(counted, NULL));
		if (options->has[OP_OPTION_INCLUSIVE] && counted->items[row] != stack)
			OP_TRY(op_rows_add(&table->totals, key, column, stack->tally, NULL));
		counted->items[row] = stack;
		if (options->has[OP_OPTION_CALLGRAPH] && callee != OP_NONE)
			OP_TRY(add_arc(table, row, callee, column, stack->tally));
		callee = row;
	}
	return NULL;
}

/* A function's own samples may be in stacks whose inner end was folded. */
static struct op_error *raise_totals_to_self(struct op_symbol_table *table)
{
	for (uint32_t row = 0; row < table->self.rows.count; row++)
		for (uint32_t column = 0; column < table->profile->columns.count; column++) {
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

static struct op_error *add_stacks(const struct op_report_options *options,
				   struct op_symbol_table *table)
{
	OP_LOCAL(op_calls) calls = { 0 };
	OP_TRY(op_calls_build(table->profile, options->has[OP_OPTION_INLINE], &calls));
	OP_AUTO_FREE stamps counted = { 0 };
	OP_VEC_EACH(stack, &table->profile->session.stacks)
		OP_TRY(add_stack(options, &calls, stack, &counted, table));
	if (options->has[OP_OPTION_INCLUSIVE])
		OP_TRY(raise_totals_to_self(table));
	if (!options->has[OP_OPTION_CALLGRAPH])
		return NULL;

	const size_t count = table->self.rows.count;
	for (uint32_t row = 0; row < count; row++)
		OP_TRY(op_rows_add_row(&table->callees,
				       (struct op_row_key){ row, OP_ARC_SELF, row },
				       (struct op_row_ref){ &table->self, row },
				       table->profile->columns.count, NULL));
	OP_TRY(op_children_build(&table->callers, count, &table->callers_of));
	return op_children_build(&table->callees, count, &table->callees_of);
}

struct op_symbol_row op_symbol_table_row(const struct op_symbol_table *table, uint32_t row)
{
	const struct op_row_key *key = &table->self.rows.items[row].key;
	return (struct op_symbol_row){
		.profile = table->profile,
		.function = (uint32_t)key->subject,
		.owner = key->owner,
		.self = { &table->self, row },
		.total = { table->totals.rows.count ? &table->totals : &table->self, row },
	};
}

/* Percentages are of the symbols that remain, unless totals would then pass 100. */
static struct op_error *choose_rows(const struct op_report_options *options,
				    struct op_symbol_table *table)
{
	const bool recompute =
		op_symbol_filter_is_set(&options->filter) && !options->has[OP_OPTION_INCLUSIVE];
	if (!recompute)
		OP_TRY(op_report_totals(table->profile, &table->whole));
	for (uint32_t row = 0; row < table->self.rows.count; row++) {
		const struct op_symbol_row listed = op_symbol_table_row(table, row);
		if (!op_symbol_filter_passes(&options->filter, table->profile, listed.function))
			continue;
		OP_TRY(op_vec_push(&table->shown, listed));
		if (recompute)
			OP_TRY(op_rows_add_row(&table->whole, OP_WHOLE_KEY, listed.self,
					       table->profile->columns.count, NULL));
	}
	return NULL;
}

static struct op_error *add_neighbours(const struct op_symbol_table *table,
				       const struct op_rows *arcs, struct op_row_ids ids,
				       struct op_function_ids *functions)
{
	OP_VEC_EACH(arc, &ids) {
		const uint32_t row = (uint32_t)arcs->rows.items[*arc].key.subject;
		OP_TRY(op_vec_push(functions, op_symbol_table_row(table, row).function));
	}
	return NULL;
}

static struct op_error *warn_only_of_shown(const struct op_report_options *options,
					   const struct op_symbol_table *table)
{
	OP_LOCAL(op_function_ids) functions = { 0 };
	OP_VEC_EACH(listed, &table->shown) {
		OP_TRY(op_vec_push(&functions, listed->function));
		if (!options->has[OP_OPTION_CALLGRAPH])
			continue;
		const uint32_t row = listed->self.row;
		OP_TRY(add_neighbours(table, &table->callers,
				      op_children_of(&table->callers_of, row), &functions));
		OP_TRY(add_neighbours(table, &table->callees,
				      op_children_of(&table->callees_of, row), &functions));
	}
	return op_profile_warn_only_of(table->profile, &functions);
}

struct op_error *op_symbol_table_build(const struct op_report *report, struct op_profile *profile,
				       bool whole_list, struct op_symbol_table *table)
{
	const struct op_report_options *options = report->options;
	table->profile = profile;
	OP_TRY(add_counts(options, table));
	if (options->has[OP_OPTION_CALLGRAPH] || options->has[OP_OPTION_INCLUSIVE])
		OP_TRY(add_stacks(options, table));
	if (options->has[OP_OPTION_DETAILS])
		OP_TRY(op_children_build(&table->details, table->self.rows.count,
					 &table->details_of));
	OP_TRY(choose_rows(options, table));
	if (whole_list)
		return NULL;
	if (!table->shown.count && table->self.rows.count)
		return op_symbol_filter_too_strict();

	size_t kept = 0;
	OP_VEC_EACH(listed, &table->shown)
		if (op_report_shows(report, profile, listed->total,
				    (struct op_row_ref){ &table->whole, 0 }))
			table->shown.items[kept++] = *listed;
	table->shown.count = kept;
	op_symbol_list_sort(report, &table->shown);
	return warn_only_of_shown(options, table);
}

void op_symbol_table_release(struct op_symbol_table *table)
{
	op_rows_release(&table->self);
	op_rows_release(&table->totals);
	op_rows_release(&table->whole);
	op_vec_release(&table->shown);
	op_rows_release(&table->details);
	op_rows_release(&table->callers);
	op_rows_release(&table->callees);
	op_children_release(&table->details_of);
	op_children_release(&table->callers_of);
	op_children_release(&table->callees_of);
}

struct op_shown_place op_shown_place_of_function(const struct op_report *report,
						 struct op_profile *profile, uint32_t function)
{
	const struct op_function *known = op_profile_function(profile, function);
	struct op_shown_place place = { 0 };
	if (known->vaddr)
		place.vma = op_binary_shown_vaddr(
			op_profile_opened_binary(profile, known->key.image), known->vaddr);
	if (op_report_has(report, OP_OPTION_DEBUG_INFO))
		place.position = op_profile_function_position(profile, function);
	return place;
}

struct op_shown_place op_shown_place_of_offset(const struct op_report *report,
					       struct op_profile *profile, uint32_t image,
					       uint64_t offset)
{
	if (offset == OP_OFFSET_OTHER)
		return (struct op_shown_place){ 0 };
	struct op_binary *binary = op_profile_opened_binary(profile, image);
	struct op_shown_place place = { .vma = offset };
	uint64_t vaddr;
	if (!op_binary_vaddr(binary, offset, &vaddr))
		return place;
	place.vma = op_binary_shown_vaddr(binary, vaddr);
	if (op_report_has(report, OP_OPTION_DEBUG_INFO) &&
	    !op_binary_position(binary, vaddr, &place.position))
		place.position = (struct op_source_position){ 0 };
	return place;
}
