/* The source of branch records for a machine whose hardware has none.
 *
 * It watches the rings' samples for a thread that is at work, and asks the helper process,
 * opbranches, for a burst: a short run ahead of that thread in an emulator. Each answer becomes an
 * OP_RECORD_BURST. budget.h says when the next may be asked for. A helper that fails is replaced,
 * and is no error. */
#pragma once

#include "daemon/source/live.h"

extern const struct op_live_type op_bursts_source;
