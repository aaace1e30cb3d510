#include "pp/views/tables/symbol_table.h"

static int compare_positions(const struct op_symbol_row *a, const struct op_symbol_row *b)
{
	const struct op_source_position left =
		op_profile_function_position(a->profile, a->function);
	const struct op_source_position right =
		op_profile_function_position(b->profile, b->function);
	if (!left.file || !right.file)
		return OP_ORDER(!left.file, !right.file);
	const int order = strcmp(left.file, right.file);
	return order ? order : OP_ORDER(left.line, right.line);
}

static int compare_images(const struct op_report *report, const struct op_symbol_row *a,
			  uint32_t left, const struct op_symbol_row *b, uint32_t right)
{
	if (a->profile == b->profile && left == right)
		return 0;
	return strcmp(op_report_image_name(report, a->profile, left),
		      op_report_image_name(report, b->profile, right));
}

static int compare_by(const struct op_report *report, enum op_sort_key key,
		      const struct op_symbol_row *a, const struct op_symbol_row *b)
{
	const enum op_weight weight = report->profile->columns.items[0].weight;
	switch (key) {
	case OP_SORT_SAMPLE:
		return op_rows_compare_weight(a->self, b->self, weight);
	case OP_SORT_TOTAL:
		return op_rows_compare_weight(a->total, b->total, weight);
	case OP_SORT_SYMBOL:
		return strcmp(op_profile_function_name(a->profile, a->function),
			      op_profile_function_name(b->profile, b->function));
	case OP_SORT_IMAGE:
		return compare_images(report, a, op_symbol_row_image(a), b, op_symbol_row_image(b));
	case OP_SORT_APPLICATION:
		return compare_images(report, a, a->owner, b, b->owner);
	case OP_SORT_DEBUG:
		return compare_positions(a, b);
	case OP_SORT_VMA:
		return OP_ORDER(op_profile_function(a->profile, a->function)->vaddr,
				op_profile_function(b->profile, b->function)->vaddr);
	}
	return 0;
}

static int compare_symbol_rows(const void *left, const void *right, void *argument)
{
	const struct op_report *report = argument;
	const bool reverse = op_report_has(report, OP_OPTION_REVERSE_SORT);
	const struct op_symbol_row *a = reverse ? right : left;
	const struct op_symbol_row *b = reverse ? left : right;
	OP_VEC_EACH(key, &report->options->sort) {
		const int order = compare_by(report, *key, a, b);
		if (order)
			return order;
	}
	return OP_ORDER(a->self.row, b->self.row);
}

void op_symbol_list_sort(const struct op_report *report, op_symbol_list *list)
{
	if (list->count > 1)
		qsort_r(list->items, list->count, sizeof *list->items, compare_symbol_rows,
			(void *)report);
}

static struct op_symbol_row symbol_at(const struct op_symbol_table *table, uint32_t row)
{
	const struct op_function_table *functions = &table->functions;
	const struct op_row_key *key = &functions->self.rows.items[row].key;
	return (struct op_symbol_row){
		.profile = table->profile,
		.function = (uint32_t)key->subject,
		.owner = key->owner,
		.self = { &functions->self, row },
		.total = { functions->totals.rows.count ? &functions->totals : &functions->self,
			   row },
	};
}

struct op_arcs op_symbol_table_arcs(const struct op_symbol_table *table,
				    const struct op_symbol_row *symbol, enum op_arc_side side)
{
	const struct op_function_table *all = &table->functions;
	return (struct op_arcs){
		side == OP_CALLERS ? &all->callers : &all->callees,
		op_children_of(side == OP_CALLERS ? &all->callers_of : &all->callees_of,
			       symbol->self.row),
	};
}

struct op_symbol_row op_symbol_table_arc(const struct op_symbol_table *table, struct op_arcs arcs,
					 size_t at)
{
	const uint32_t id = arcs.ids.items[at];
	struct op_symbol_row other =
		symbol_at(table, (uint32_t)arcs.rows->rows.items[id].key.subject);
	other.self = (struct op_row_ref){ arcs.rows, id };
	return other;
}

struct op_row_ids op_symbol_table_details(const struct op_symbol_table *table,
					  const struct op_symbol_row *symbol)
{
	const struct op_row_ids ids =
		op_children_of(&table->functions.details_of, symbol->self.row);
	op_rows_sort_by_subject(&table->functions.details, ids);
	return ids;
}

/* Percentages are of the symbols that remain, unless totals would then pass 100. */
static struct op_error *choose_rows(const struct op_report_options *options,
				    struct op_symbol_table *table)
{
	const bool recompute =
		op_symbol_filter_is_set(&options->filter) && !options->has[OP_OPTION_INCLUSIVE];
	table->whole = recompute ? (struct op_row_ref){ &table->remaining, 0 } : OP_ALL_SAMPLES;
	OP_TRY(op_rows_add(&table->remaining, OP_WHOLE_KEY, 0, (struct op_tally){ 0 }, NULL));
	for (uint32_t row = 0; row < table->functions.self.rows.count; row++) {
		const struct op_symbol_row symbol = symbol_at(table, row);
		if (!op_symbol_filter_passes(&options->filter, table->profile, symbol.function))
			continue;
		OP_TRY(op_vec_push(&table->shown, symbol));
		if (recompute)
			OP_TRY(op_rows_add_row(&table->remaining, OP_WHOLE_KEY, symbol.self,
					       table->profile->columns.count, NULL));
	}
	return NULL;
}

/* Sorts a symbol's arcs on one side, and lists the functions at their other ends. */
static struct op_error *show_arcs(const struct op_symbol_table *table, struct op_arcs arcs,
				  struct op_ids *functions)
{
	op_rows_sort_by_weight(arcs.rows, table->profile->columns.items[0].weight, arcs.ids);
	for (size_t at = 0; at < arcs.ids.count; at++)
		OP_TRY(op_vec_push(functions, op_symbol_table_arc(table, arcs, at).function));
	return NULL;
}

struct op_error *op_symbol_table_build(const struct op_report *report, struct op_profile *profile,
				       bool whole_list, struct op_symbol_table *table)
{
	const struct op_report_options *options = report->options;
	table->profile = profile;
	const struct op_function_table_options wanted = {
		.inlined = options->has[OP_OPTION_INLINE],
		.exclude_dependent = options->request.exclude_dependent,
		.details = options->has[OP_OPTION_DETAILS],
		.inclusive = options->has[OP_OPTION_INCLUSIVE],
		.callgraph = options->has[OP_OPTION_CALLGRAPH],
	};
	OP_TRY(op_function_table_build(profile, wanted, &table->functions));
	OP_TRY(choose_rows(options, table));
	if (whole_list)
		return NULL;
	if (!table->shown.count && table->functions.self.rows.count)
		return op_symbol_filter_too_strict();

	size_t kept = 0;
	OP_VEC_EACH(symbol, &table->shown)
		if (op_report_shows(report, profile, symbol->total, table->whole))
			table->shown.items[kept++] = *symbol;
	table->shown.count = kept;
	op_symbol_list_sort(report, &table->shown);

	OP_LOCAL(op_ids) functions = { 0 };
	OP_VEC_EACH(symbol, &table->shown) {
		OP_TRY(op_vec_push(&functions, symbol->function));
		for (enum op_arc_side side = OP_CALLERS; wanted.callgraph && side <= OP_CALLEES;
		     side++)
			OP_TRY(show_arcs(table, op_symbol_table_arcs(table, symbol, side),
					 &functions));
	}
	return op_profile_warn_only_of(profile, &functions);
}

void op_symbol_table_release(struct op_symbol_table *table)
{
	op_function_table_release(&table->functions);
	op_vec_release(&table->shown);
	op_rows_release(&table->remaining);
}

struct op_shown_address op_shown_address_of(const struct op_report *report,
					    struct op_profile *profile, uint32_t function)
{
	const struct op_function *known = op_profile_function(profile, function);
	struct op_shown_address place = { 0 };
	if (known->vaddr)
		place.vma = op_binary_shown_vaddr(
			op_profile_opened_binary(profile, known->key.image), known->vaddr);
	if (op_report_has(report, OP_OPTION_DEBUG_INFO))
		place.position = op_profile_function_position(profile, function);
	return place;
}

struct op_shown_address op_shown_address_at(const struct op_report *report,
					    struct op_profile *profile, uint32_t image,
					    uint64_t offset)
{
	if (offset == OP_OFFSET_OTHER)
		return (struct op_shown_address){ 0 };
	struct op_binary *binary = op_profile_opened_binary(profile, image);
	struct op_shown_address place = { .vma = offset };
	uint64_t vaddr;
	if (!op_binary_vaddr(binary, offset, &vaddr))
		return place;
	place.vma = op_binary_shown_vaddr(binary, vaddr);
	if (op_report_has(report, OP_OPTION_DEBUG_INFO) &&
	    !op_binary_position(binary, vaddr, &place.position))
		place.position = (struct op_source_position){ 0 };
	return place;
}
