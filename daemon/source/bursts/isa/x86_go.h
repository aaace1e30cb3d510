/* What the conventions of Go 1.17 and later tell of an x86-64 thread, where a perf sample does not.
 * R14 points to the goroutine, which thread-local storage also holds, and XMM15 is zero. */
#pragma once

#include "daemon/source/bursts/emulator/vm.h"

/* Whether it is the check of the stack with which a Go function begins. */
bool op_go_is_prologue(const uint8_t *instruction, size_t size);

/* At such an instruction, makes XMM15 known if this is a goroutine. */
void op_go_enter_function(struct op_replica *replica);

/* Makes the thread pointer known if this is a goroutine, on a thread that Go itself set up. */
void op_go_find_thread_pointer(struct op_replica *replica);
