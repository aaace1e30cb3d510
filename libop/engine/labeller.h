/* Inside the engine: the one place where a sample's owner becomes its labels. The rest of the
 * engine carries and compares labels without naming a key.
 *
 * The mode here is what the processor's mode and the task show. Interrupts show only in the
 * kernel's symbols, which come with a flush: see libop/names/modes.h. */
#pragma once

#include "libop/engine/cgroups.h"

struct op_labeller {
	struct op_processes *processes;
	struct op_cgroups cgroups;
	uint32_t keys; /* a mask of those that are recorded */
};

/* `process` is the owner's, or NULL if that is not known. The texts last until the processes' pool
 * is next collected. */
OP_MUST_CHECK struct op_error *op_labeller_label(struct op_labeller *labeller,
						 const struct op_owner *owner,
						 const struct op_process *process,
						 struct op_sample_labels *out);
