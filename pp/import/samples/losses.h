/* A recording tells of its losses twice. The kernel writes a LOST record when a ring has room
 * again: that misses the last loss, and names whichever event wrote next. Since Linux 6.0, perf
 * closes with each event's true total. The totals replace the records. */
#pragma once

#include "libop/engine/engine.h"
#include "pp/import/file/metadata.h"

/* Enters in the ledger what the catalogue's events have lost since the last call. The totals have
 * no times, so they count only in the call that `is_last`, less what was entered before. */
OP_MUST_CHECK struct op_error *op_losses_enter(struct op_metadata *metadata, bool is_last,
					       struct op_engine *engine);
