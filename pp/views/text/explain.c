/* --explain: where each sampled binary was looked for, and what would give it names and lines. */
#include "pp/views/view.h"

struct op_error *op_view_explain(struct op_report *report)
{
	struct op_profile *profile = report->profile;
	OP_LOCAL(op_rows) images = { 0 };
	OP_VEC_EACH(count, &profile->counts)
		OP_TRY(op_rows_add(
			&images, (struct op_row_key){ count->key.image, OP_NONE, OP_NONE },
			op_profile_column_of(profile, count->key.context), count->tally, NULL));
	OP_LOCAL(op_children) all = { 0 };
	OP_TRY(op_children_build(&images, 0, &all));
	const struct op_row_ids rows = op_children_of(&all, OP_NONE);
	op_rows_sort_by_weight(&images, profile->columns.items[0].weight, rows);

	OP_VEC_EACH(row, &rows) {
		if (!op_report_shows(report, (struct op_row_ref){ &images, *row }, OP_ALL_SAMPLES))
			continue;
		struct op_binary *binary = NULL;
		OP_TRY(op_profile_binary(profile, (uint32_t)images.rows.items[*row].key.subject,
					 &binary));
		if (row != rows.items)
			op_buffer_u8(&report->text, '\n');
		op_binary_explain(binary, &report->text);
	}
	return NULL;
}
