/* The emulator, in a child process that has given up its privileges. It runs other people's code,
 * so nothing that it says is trusted, and all it can ask for is a page of the thread in hand. */
#pragma once

#include "daemon/source/bursts/emulator/emulator.h"
#include "daemon/worker/subprocess.h"

enum op_sandbox_part {
	OP_SANDBOX_IDLE,
	OP_SANDBOX_PAGE_ADDRESS,
	OP_SANDBOX_RESULT_HEAD,
	OP_SANDBOX_BRANCHES,
};

struct op_sandbox {
	struct op_subprocess process;

	enum op_sandbox_part awaited;
	size_t received; /* bytes of that part */
	uint64_t page_address;
	uint32_t most_blocks;
	struct op_run_result *result;
};

/* Forks, so call it before there are threads. */
OP_MUST_CHECK struct op_error *op_sandbox_start(struct op_sandbox *sandbox);
void op_sandbox_stop(struct op_sandbox *sandbox);

/* op_emulator_run(), in two steps. After an error the sandbox is of no further use. */
OP_MUST_CHECK struct op_error *op_sandbox_begin(struct op_sandbox *sandbox,
						const struct op_burst_run *run,
						struct op_run_result *out);

/* Hands over pages until the result has come, and `awaited` is OP_SANDBOX_IDLE again; or until the
 * monotonic deadline, which is 0 for none. Another call goes on from there.
 */
OP_MUST_CHECK struct op_error *op_sandbox_serve(struct op_sandbox *sandbox,
						struct op_page_reader reader, uint64_t deadline_ns);
