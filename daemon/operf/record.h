/* Carries out a run of operf once its options are parsed: claims the session directory, starts the
 * command, records until the target ends, and prints the closing line. */
#pragma once

#include "libop/control/settings.h"

struct op_run {
	struct op_strings command; /* the target is this, or `pid`, or else the whole system */
	pid_t pid;
	bool append;
	bool verbose;
	const char *given_dir; /* as typed; NULL for the default */
};

/* Sets *exit_status to the command's. */
OP_MUST_CHECK struct op_error *op_operf_record(const struct op_run *run,
					       struct op_settings *settings, int *exit_status);
