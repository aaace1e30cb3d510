/* The members of a JSON report that are about time. */
#pragma once

#include "pp/views/json/writer.h"
#include "pp/views/tables/timeline_table.h"

/* "window", if there is one: its real ends, and how good its figures are. */
void op_json_window(struct op_json *json, const struct op_profile *profile);

/* "timeline" and "marks". */
void op_json_timeline(struct op_json *json, struct op_profile *profile,
		      const struct op_timeline_table *table);
