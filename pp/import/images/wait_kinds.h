/* Refines the waits of an imported flush. Where a stack has no kernel frames to tell its kind, as
 * those of perf record --off-cpu have not, this goes by the symbols of the C library. */
#pragma once

#include "libop/model/session.h"
#include "pp/symbols/search/finder.h"

/* `search` may be NULL, for the usual places. */
OP_MUST_CHECK struct op_error *op_imported_waits_refine(const struct op_search *search,
							struct op_session *flush);
