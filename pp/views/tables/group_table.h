/* The groups that a report shows, for --by as text or JSON. */
#pragma once

#include "pp/profile/groups.h"
#include "pp/views/view.h"

/* As op_groups_build(), but it refuses a key that was not recorded, and groups->order has only
 * those that reach --threshold. */
OP_MUST_CHECK struct op_error *op_group_table_build(const struct op_report *report,
						    struct op_groups *groups);

/* As op_group_print(), escaped. */
void op_group_write_value(const struct op_groups *groups, uint32_t group, size_t at,
			  struct op_buffer *out);
