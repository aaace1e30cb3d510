/* Inside the engine: from a sample's addresses to places in code, by the mappings of the moment. */
#pragma once

#include "libop/engine/located.h"
#include "libop/engine/processes.h"

struct op_locator {
	struct op_processes *processes;
	struct op_space kernel;
	struct op_code *kernel_code; /* the application of kernel threads */
	struct op_code *unknown;
	bool may_ask_about_kernel;
	struct op_buffer result;
};

void op_locator_release(struct op_locator *locator);

/* The result is on loan until the next call, or until a mapping changes. It is NULL if the image
 * filter leaves the sample out. Asks the host about any handle that is new to sampling, and sets
 * *must_wait if an answer is outstanding. */
OP_MUST_CHECK struct op_error *op_locate(struct op_locator *locator, const struct op_record *record,
					 const struct op_located **out, bool *must_wait);
