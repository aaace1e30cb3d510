/* Calls whose work is done in C on the copy, in place of the code that the thread would run: string
 * routines (routines.c), and system calls and vDSO functions that only ask something (queries.h).
 */
#pragma once

#include "daemon/source/bursts/emulator/memory.h"
#include "libop/model/ledger.h"

#define OP_MOST_ARGUMENTS 4

struct op_emulated_call {
	struct op_memory *memory;
	const struct op_clocks *clocks;
	size_t word_bytes;
	unsigned taint; /* of the bytes on which the routine's course has depended */
	bool result_unknown;
};

struct op_emulated_routine {
	const char *name;
	unsigned argument_count;

	/* False if memory was refused, or the work is too much for one burst. */
	bool (*run)(struct op_emulated_call *call, const uint64_t *argument, uint64_t *result);
};

extern const struct op_emulated_routine op_string_routines[];
extern const size_t op_string_routine_count;

/* Stores bytes that all have this taint. May stop part-way. */
bool op_call_store(struct op_emulated_call *call, uint64_t address, const void *bytes, size_t size,
		   unsigned taint);

struct op_vm;

/* Does the function that has just been entered, and gives its return address. Returns 0, or why the
 * burst must end. */
enum op_ledger_item op_call_routine(struct op_vm *vm, const struct op_emulated_routine *routine,
				    uint64_t *caller);

/* Answers the system call that is about to be made. False if only the kernel can. */
bool op_call_system(struct op_vm *vm);
