/* This machine's registers, through ptrace. The thread is stopped. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "daemon/branches/emulator/thread.h"
#include "daemon/branches/tracer/status.h"

/* False for a thread of a kind that cannot be emulated, such as 32-bit x86; or, with ESRCH in
 * errno, for one that has been killed. */
bool op_native_read(pid_t tid, struct op_registers *out);

/* Whether a system call that is just returning was cut short by a signal. */
bool op_native_was_interrupted(const struct op_registers *registers);

/* Whether a call can be restarted only if it was noted before the interruption. */
extern const bool op_native_needs_notes;

/* The thread may be in any state. */
void op_native_note_call(pid_t pid, pid_t tid, struct op_system_call *out);

enum op_interruption {
	OP_INTERRUPTION_NONE,
	OP_INTERRUPTION_UNDONE,
	OP_INTERRUPTION_STANDS,
};

/* At a stop that the thread would not have been woken for, had it not been traced: restarts a call
 * that is about to fail with EINTR. A write that has moved some bytes may have been cut short, and
 * that stands. */
enum op_interruption op_native_undo_interruption(pid_t pid, pid_t tid,
						 const struct op_system_call *noted);
