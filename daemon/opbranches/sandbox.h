/* The emulator, in a child process that has given up its privileges. It runs other people's code,
 * so nothing that it says is trusted, and all it can ask for is a page of the thread in hand. */
#pragma once

#include "daemon/source/bursts/emulator/emulator.h"
#include "daemon/source/bursts/target/target.h"
#include "daemon/worker/subprocess.h"

/* Forks, so call it before there are threads. op_subprocess_stop() ends it. */
OP_MUST_CHECK struct op_error *op_sandbox_start(struct op_subprocess *sandbox);

/* Does op_emulator_run() there, and hands over the target's pages as they are asked for. At the
 * target's deadline the hold is released, and the emulator goes on with ordinary priority. After an
 * error the sandbox is of no further use. */
OP_MUST_CHECK struct op_error *op_sandbox_run(const struct op_subprocess *sandbox,
					      struct op_burst_target *target,
					      const struct op_burst_run *run,
					      struct op_run_result *out);
