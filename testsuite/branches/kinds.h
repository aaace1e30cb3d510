/* What the parts of `kinds` share with each other and with `truth`, which compares its bursts with
 * what it really does. Under qemu-user there is no ptrace, so `kinds` writes snapshots of itself,
 * and `truth` runs ahead from those. */
#pragma once

#include "daemon/source/bursts/emulator/thread.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One round of the C++ kind: the next state. No exception gets out. */
uint32_t throw_and_catch(uint32_t state);

/* From now on the program is interrupted now and then to write a snapshot of itself on standard
 * output, and ends after that many. */
void take_snapshots(int count);

#ifdef __cplusplus
}
#endif

/* Followed by the bytes of each area. */
struct snapshot {
	struct op_registers registers;
	uint64_t handler, last_call; /* where its trace begins, and nearly ends */
	struct {
		uint64_t start, end;
	} areas[3]; /* code, data with the heap, stack */
};
