/* What a session says about where and when it was recorded: the machine, once for a recording, and
 * the clocks, for each flush. */
#pragma once

#include "daemon/recorder/recorder.h"

/* Fills an empty recording with a new UUID, this machine and the settings; the sampler adds the
 * CPU. */
OP_MUST_CHECK struct op_error *op_origin_describe(const struct op_recorder_config *config,
						  struct op_recording *recording);

/* The span of one flush, from start_boot_ns until end_boot_ns. */
struct op_span op_origin_span(uint64_t sequence, uint64_t start_boot_ns, uint64_t end_boot_ns);
