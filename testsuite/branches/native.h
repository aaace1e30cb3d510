/* All of a thread's registers, through ptrace, for tests that step it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "daemon/source/bursts/emulator/thread.h"

/* The thread is stopped. False for one of a kind that cannot be emulated, or that has gone. */
bool op_native_read(pid_t tid, struct op_registers *out);
