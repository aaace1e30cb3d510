#include "pp/views/tables/image_table.h"

struct op_error *op_image_table_build(const struct op_report *report, struct op_image_table *table)
{
	const struct op_profile *profile = report->profile;
	table->report = report;
	OP_VEC_EACH(count, &profile->counts) {
		const uint32_t column = op_profile_column_of(profile, count->key.context);
		const uint32_t owner =
			op_profile_owner(profile, count->key.context, count->key.image);
		uint32_t application = 0;
		OP_TRY(op_rows_add(&table->rows, (struct op_row_key){ owner, OP_NONE, OP_NONE },
				   column, count->tally, &application));
		OP_TRY(op_rows_add(&table->rows,
				   (struct op_row_key){ count->key.image, owner, application },
				   column, count->tally, NULL));
	}
	return op_children_build(&table->rows, table->rows.rows.count, &table->children);
}

void op_image_table_release(struct op_image_table *table)
{
	op_rows_release(&table->rows);
	op_children_release(&table->children);
}

static int compare_rows(const void *left, const void *right, void *argument)
{
	const struct op_image_table *table = argument;
	const struct op_report *report = table->report;
	const struct op_profile *profile = report->profile;
	const struct op_row_ref a = { &table->rows, *(const uint32_t *)left };
	const struct op_row_ref b = { &table->rows, *(const uint32_t *)right };
	const enum op_sort_key key = report->options->sort.items[0];

	int order = 0;
	if (key != OP_SORT_IMAGE && key != OP_SORT_APPLICATION)
		order = op_rows_compare_weight(a, b, profile->columns.items[0].weight);
	if (!order)
		order = strcmp(
			op_report_image_name(report, profile, op_image_table_image(table, a.row)),
			op_report_image_name(report, profile, op_image_table_image(table, b.row)));
	if (!order)
		order = OP_ORDER(a.row, b.row);
	return op_report_has(report, OP_OPTION_REVERSE_SORT) ? -order : order;
}

struct op_row_ids op_image_table_shown(const struct op_image_table *table, uint32_t parent)
{
	const struct op_row_ids all = op_children_of(&table->children, parent);
	struct op_row_ids shown = { all.items, 0 };
	OP_VEC_EACH(row, &all)
		if (op_report_shows(table->report, (struct op_row_ref){ &table->rows, *row },
				    OP_ALL_SAMPLES))
			shown.items[shown.count++] = *row;

	if (shown.count > 1)
		qsort_r(shown.items, shown.count, sizeof *shown.items, compare_rows, (void *)table);
	return shown;
}
