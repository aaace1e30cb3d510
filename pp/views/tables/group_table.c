#include "pp/views/tables/group_table.h"

#include "libop/base/escape.h"

struct op_error *op_group_table_build(const struct op_report *report, struct op_groups *groups)
{
	OP_TRY(op_grouping_check(report->profile, &groups->by));
	OP_TRY(op_groups_build(report->profile, groups));
	struct op_row_ids shown = { groups->order.items, 0 };
	OP_VEC_EACH(group, &groups->order)
		if (op_report_shows(report, (struct op_row_ref){ &groups->rows, *group },
				    OP_ALL_SAMPLES))
			shown.items[shown.count++] = *group;
	groups->order.count = shown.count;
	return op_groups_warn_only_of(groups, shown);
}

void op_group_write_value(const struct op_groups *groups, uint32_t group, size_t at,
			  struct op_buffer *out)
{
	OP_LOCAL(op_buffer) value = { 0 };
	op_group_print(groups, group, at, &value);
	op_escape_text(out, op_buffer_text(&value));
	out->failed |= value.failed;
}
