/* What --why shares with --overview. */
#pragma once

#include "pp/views/view.h"
#include "pp/views/why/stalls.h"

/* Finds the stalls in a report's time. It loads a profile of its own for that, which reaches some
 * minutes further and has the threads that were not chosen. *wider stays NULL if there is no time.
 * The caller releases both, even after an error. */
OP_MUST_CHECK struct op_error *op_report_load_stalls(const struct op_report *report,
						     uint64_t least_ns, struct op_profile **wider,
						     struct op_stalls *stalls);

/* Appends the overview's list of stalls, if waits were recorded and any stand out. */
OP_MUST_CHECK struct op_error *op_overview_stalls(struct op_report *report, struct op_buffer *text);
