/* Gives up root for good. The worker and the emulator call this before they read untrusted
 * bytes. */
#pragma once

#include "libop/base/error.h"

/* Afterwards the process is nobody, and cannot be traced by that user, gain privileges, start
 * processes or write files. Descriptors that are open stay usable. */
OP_MUST_CHECK struct op_error *op_privileges_drop(void);
