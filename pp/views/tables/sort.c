/* The order of symbols. */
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
	const bool weight = report->profile->columns.items[0].weight;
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
	const struct op_symbol_row *a =
		op_report_has(report, OP_OPTION_REVERSE_SORT) ? right : left;
	const struct op_symbol_row *b =
		op_report_has(report, OP_OPTION_REVERSE_SORT) ? left : right;
	OP_VEC_EACH(key, &report->options->sort) {
		const int order = compare_by(report, *key, a, b);
		if (order)
			return order;
	}
	return OP_ORDER(a->self.row, b->self.row);
}

void op_symbol_list_sort(const struct op_report *report, struct op_symbol_list *listing)
{
	if (listing->count > 1)
		qsort_r(listing->items, listing->count, sizeof *listing->items, compare_symbol_rows,
			(void *)report);
}
