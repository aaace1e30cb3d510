/* The emulator, in a child process that has given up its privileges. It runs other people's code,
 * so nothing that it says is trusted, and all it can ask for is a page of the thread in hand. */
#pragma once

#include <sys/types.h>

#include "daemon/branches/emulator/emulator.h"

struct op_sandbox {
	pid_t pid;
	int to, from; /* pipes */
};

/* Forks, so call it before there are threads. */
OP_MUST_CHECK struct op_error *op_sandbox_start(struct op_sandbox *sandbox);
void op_sandbox_stop(struct op_sandbox *sandbox);

struct op_sandbox_host {
	struct op_page_source source;
	uint64_t deadline_ns;        /* monotonic */
	void (*overdue)(void *self); /* called once at the deadline, with the source's `self` */
};

/* op_emulator_run(). After an error the sandbox is of no further use. */
OP_MUST_CHECK struct op_error *op_sandbox_run(const struct op_sandbox *sandbox,
					      const struct op_leg *leg, struct op_sandbox_host host,
					      struct op_trail *out);

uint64_t op_sandbox_cpu_ns(const struct op_sandbox *sandbox);
