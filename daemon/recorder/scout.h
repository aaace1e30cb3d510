/* Finds out the identity of mapped files, on other threads. Called from the ring reader's. */
#pragma once

#include "daemon/names/keeper.h"

struct op_scout;

OP_MUST_CHECK struct op_error *op_scout_new(struct op_scout **out);

/* Lets go of every handle that has not been answered. */
void op_scout_free(struct op_scout *scout);

/* Does the work of op_engine_host.identify, and of generated_code, which alone has a `jitdump`.
 * now_ns is on the records' clock. */
OP_MUST_CHECK struct op_error *op_scout_ask(struct op_scout *scout, struct op_code *code,
					    const struct op_code *jitdump, struct op_sighting where,
					    uint64_t now_ns);

/* Readable when there are answers, which op_scout_collect() gives to their handles. The
 * keeper gets what could name their code later. */
int op_scout_fd(const struct op_scout *scout);
OP_MUST_CHECK struct op_error *op_scout_collect(struct op_scout *scout, struct op_keeper *keeper);
