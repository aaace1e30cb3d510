/* Answers to what a thread asks the kernel, through the vDSO or a system call, where asking changes
 * nothing. The time comes from our own clocks; other answers are unknown. */
#pragma once

#include "daemon/source/bursts/emulator/calls.h"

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

/* clock_gettime() with a time_t of one word, and of 64 bits; gettimeofday(); time(); getrusage();
 * and getpid() and others that cannot fail. */
extern const struct op_emulated_routine op_query_clock, op_query_clock64, op_query_time_of_day,
	op_query_seconds, op_query_usage, op_query_identity;
