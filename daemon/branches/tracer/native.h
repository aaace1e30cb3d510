/* This machine's registers, through ptrace. The thread is stopped. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "daemon/branches/emulator/thread.h"

/* False for a thread of a kind that cannot be emulated, such as 32-bit x86. */
bool op_native_read(pid_t tid, struct op_registers *out);

/* Whether a system call that is just returning was cut short by a signal. */
bool op_native_was_interrupted(const struct op_registers *registers);

/* At a signal that the thread would not have been woken for, had it not been traced: makes the
 * kernel restart a call that is about to fail with EINTR. */
void op_native_undo_interruption(pid_t tid);
