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

struct op_error *op_symbol_table_nested(const struct op_symbol_table *table,
					const struct op_symbol_row *symbol, enum op_row_kind kind,
					op_symbol_list *list)
{
	const struct op_function_table *all = &table->functions;
	const struct op_rows *rows = kind == OP_ROW_CALLER ? &all->callers : &all->callees;
	const struct op_children *of = kind == OP_ROW_CALLER ? &all->callers_of : &all->callees_of;
	if (kind == OP_ROW_DETAIL) {
		rows = &all->details;
		of = &all->details_of;
	}
	const struct op_row_ids ids = op_children_of(of, symbol->self.row);
	if (kind == OP_ROW_DETAIL)
		op_rows_sort_by_subject(rows, ids);
	else
		op_rows_sort_by_weight(rows, table->profile->columns.items[0].weight, ids);

	list->count = 0;
	OP_VEC_EACH(id, &ids) {
		const struct op_row_key *key = &rows->rows.items[*id].key;
		struct op_symbol_row row =
			kind == OP_ROW_DETAIL ? *symbol : symbol_at(table, (uint32_t)key->subject);
		row.kind = kind == OP_ROW_CALLEE && key->owner == OP_ARC_SELF ? OP_ROW_SELF : kind;
		row.self = (struct op_row_ref){ rows, *id };
		row.offset = key->subject;
		OP_TRY(op_vec_push(list, row));
	}
	return NULL;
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
		if (op_report_shows(report, symbol->total, table->whole))
			table->shown.items[kept++] = *symbol;
	table->shown.count = kept;
	op_symbol_list_sort(report, &table->shown);

	OP_LOCAL(op_ids) functions = { 0 };
	OP_AUTO_FREE op_symbol_list arcs = { 0 };
	OP_VEC_EACH(symbol, &table->shown) {
		OP_TRY(op_vec_push(&functions, symbol->function));
		for (int kind = OP_ROW_CALLER; wanted.callgraph && kind <= OP_ROW_CALLEE; kind++) {
			OP_TRY(op_symbol_table_nested(table, symbol, kind, &arcs));
			OP_VEC_EACH(arc, &arcs)
				OP_TRY(op_vec_push(&functions, arc->function));
		}
	}
	return op_profile_warn_only_of(profile, &functions);
}

void op_symbol_table_release(struct op_symbol_table *table)
{
	op_function_table_release(&table->functions);
	op_vec_release(&table->shown);
	op_rows_release(&table->remaining);
}

struct op_shown_address op_symbol_row_address(const struct op_report *report,
					      const struct op_symbol_row *row)
{
	const bool lines = op_report_has(report, OP_OPTION_DEBUG_INFO);
	struct op_binary *binary = op_profile_opened_binary(row->profile, op_symbol_row_image(row));
	uint64_t vaddr = op_profile_function(row->profile, row->function)->vaddr;
	struct op_shown_address place = { 0 };
	if (row->kind != OP_ROW_DETAIL) {
		place.vma = vaddr ? op_binary_shown_vaddr(binary, vaddr) : 0;
		if (lines)
			place.position = op_profile_function_position(row->profile, row->function);
	} else if (row->offset != OP_OFFSET_OTHER) {
		const bool placed = op_binary_vaddr(binary, row->offset, &vaddr);
		place.vma = placed ? op_binary_shown_vaddr(binary, vaddr) : row->offset;
		if (placed && lines && !op_binary_position(binary, vaddr, &place.position))
			place.position = (struct op_source_position){ 0 };
	}
	return place;
}
