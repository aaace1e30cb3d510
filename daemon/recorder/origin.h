/* Describes the machine and the settings of a recording, for its session. */
#pragma once

#include "daemon/recorder/recorder.h"

/* Fills an empty recording with a new UUID, this machine and the settings; the sampler adds the
 * CPU. */
OP_MUST_CHECK struct op_error *op_origin_describe(const struct op_recorder_config *config,
						  struct op_recording *recording);
