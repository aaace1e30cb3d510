/* Starting oprofiled: the one beside this program, or else the first on PATH. */
#pragma once

#include "daemon/opcontrol/actions.h"

/* Returns when the daemon is ready, or has said why it is not and set command->failed. */
OP_MUST_CHECK struct op_error *op_launch(struct op_command *command,
					 const struct op_settings *settings, bool paused);
