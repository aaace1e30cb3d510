/* Calls whose work is done in C on the copy, in place of the code that the thread would run: string
 * routines (routines.c), and what a thread asks the kernel, through the vDSO or a system call,
 * where asking changes nothing (queries.c). The time comes from our own clocks; other answers are
 * unknown. */
#pragma once

#include "daemon/source/bursts/emulator/memory.h"
#include "libop/model/ledger.h"

#define OP_MOST_ARGUMENTS 4

/* Read when a run begins. The copy runs far slower than the thread would, so from then on its time
 * goes by the blocks that it has run. */
struct op_clocks {
	uint64_t start_ns[12]; /* by clock id; 0 if unknown */
	uint64_t counter;      /* the TSC or CNTVCT; 0 if unknown */
	uint64_t counter_hz;
	uint32_t blocks;
};

/* All but the counter, which is the instruction set's to read. */
void op_clocks_read(struct op_clocks *clocks, const struct op_burst_run *run);

/* False if it is unknown. */
bool op_clocks_counter(const struct op_clocks *clocks, uint64_t *out);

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

/* clock_gettime() with a time_t of one word, and of 64 bits; gettimeofday(); time(); getrusage();
 * and getpid() and others that cannot fail. */
extern const struct op_emulated_routine op_query_clock, op_query_clock64, op_query_time_of_day,
	op_query_seconds, op_query_usage, op_query_identity;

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
