/* Finds the clock functions of the vDSO, so that the emulator can intercept them and answer for
 * itself (queries.h). Their code reads pages that the kernel lets nobody copy. */
#pragma once

#include "daemon/source/bursts/emulator/library.h"

/* `page` is the address of code that is in no file. Adds nothing unless that is the vDSO. */
OP_MUST_CHECK struct op_error *op_vdso_find(struct op_memory *memory, uint64_t page,
					    struct op_intercepts *out);
