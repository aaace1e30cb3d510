/* Prints rows of counts in ocount's two layouts: a table, and one line for each row. */
#pragma once

#include "daemon/ocount/counters.h"

/* `subject` completes "Event counts (actual) for ". */
void op_count_print_table(const struct op_counters *counters, const char *subject,
			  struct op_buffer *out);

/* [THREAD,][CPU,]EVENT,COUNT,PERCENT */
void op_count_print_brief(const struct op_counters *counters, struct op_buffer *out);
